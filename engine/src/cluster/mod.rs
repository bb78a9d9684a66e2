//! Running a program's job on a Spark cluster, with every task a process of that program inside its own budget.
//!
//! The launcher, `cluster/brimful_spark.py`, starts the program once for the plan and once for each task. Every
//! process builds the same datasets from the same arguments, and then plays one role in them. Spark schedules,
//! carries blocks between tasks, and retries.

mod blocks;
mod channel;
mod member;

use std::sync::Arc;

use brimful_memory::{ErrorKind, Result};
use channel::{Channel, Message};
use member::Member;

use crate::{Builder, Context};

/// Runs `job` on a context from `settings`: here, or as a part of a cluster if the launcher started this process.
///
/// On a cluster, `job` must build the same datasets in every process, and end in one action that saves. Its path
/// then names a folder of parts.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let output = folder.path().join("squares");
/// brimful::cluster::run(brimful::Context::builder().memory("64m"), |ctx| {
///     ctx.range(0..1000).map(|n| n * n).sort().save_as_text_file(&output)
/// })?;
/// # Ok::<(), brimful::Error>(())
/// ```
pub fn run(settings: Builder, job: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
    let Some((channel, order)) = Channel::open()? else { return job(&settings.build()?) };
    let member = Arc::new(Member::new(channel, order));
    let outcome = member.settings(settings).build_for(member.clone()).and_then(|ctx| job(&ctx));
    match outcome.and_then(|()| member.report()) {
        Ok(report) => member.channel.send(&report),
        Err(error) => {
            // Another attempt, perhaps on another machine, may have more luck with these.
            let retry =
                matches!(error.kind(), ErrorKind::Io | ErrorKind::Spill | ErrorKind::Damaged | ErrorKind::Allocation);
            let is_wrong_call = error.kind() == ErrorKind::Setting;
            member.channel.send(&Message::Failed { message: error.to_string(), retry, is_wrong_call })?;
            Err(error)
        }
    }
}

/// Whether the launcher started this process, so that it sees only a part of the data.
pub fn is_member() -> bool {
    Channel::is_offered()
}
