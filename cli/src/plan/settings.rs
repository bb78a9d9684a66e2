//! From the memory options to a context's settings.

use std::collections::BTreeMap;
use std::path::Path;

use brimful::{Builder, Context, Error, Result};

use super::lint;
use crate::args::Memory;
use crate::console::say;

const HEAP: &str = "spark.executor.memory";

/// The settings, with remarks on standard error. Without `--memory`, Spark's layout is used if it is `assumed` or
/// if a setting shapes it.
pub fn builder(args: &Memory, assumed: bool) -> Result<Builder> {
    let mut conf = args.properties_file.as_deref().map(read_properties).transpose()?.unwrap_or_default();
    for setting in &args.conf {
        let (key, value) = setting
            .split_once('=')
            .ok_or_else(|| Error::setting(format!("--conf takes KEY=VALUE, not {setting:?}")))?;
        conf.insert(key.trim().into(), value.into());
    }
    if args.memory.is_some() && conf.contains_key(HEAP) {
        say(format_args!("{HEAP} replaces --memory"));
    }
    if args.memory.is_none() && (assumed || conf.keys().any(|key| lint::shapes_layout(key))) {
        conf.entry(HEAP.into()).or_insert("1g".into());
    }
    lint::remarks(&conf, conf.contains_key(HEAP)).into_iter().for_each(say);
    if assumed && conf.contains_key(HEAP) {
        lint::caveats(&conf, args.slots.is_some()).for_each(say);
    }

    let builder = conf.into_iter().fold(Context::builder(), |builder, (key, value)| builder.conf(key, value));
    let builder = args.memory.iter().fold(builder, Builder::memory);
    Ok(args.slots.into_iter().fold(builder, Builder::slots))
}

/// Spark reads the file as Java's properties, in UTF-8.
fn read_properties(path: &Path) -> Result<BTreeMap<String, String>> {
    let invalid = |error| Error::setting(format!("cannot read {}: {error}", path.display()));
    let file = std::fs::File::open(path).map_err(|error| invalid(error.to_string()))?;
    let mut conf = BTreeMap::new();
    let mut properties = java_properties::PropertiesIter::new_with_encoding(file, encoding_rs::UTF_8);
    properties.read_into(|key, value| _ = conf.insert(key, value)).map_err(|error| invalid(error.to_string()))?;
    Ok(conf)
}
