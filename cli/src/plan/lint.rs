//! Remarks on Spark settings that do not do what they seem to. Those that are not about memory are passed over.

use std::collections::BTreeMap;

use brimful::memory::SparkConf;

/// Those that count only in Spark's own layout.
const HEAP_SETTINGS: [&str; 9] = [
    "spark.executor.memory",
    "spark.memory.fraction",
    "spark.memory.offHeap.enabled",
    "spark.memory.offHeap.size",
    "spark.executor.memoryOverhead",
    "spark.executor.memoryOverheadFactor",
    "spark.executor.minMemoryOverhead",
    "spark.executor.pyspark.memory",
    "spark.testing.reservedMemory",
];
/// Those that count under a budget too.
const POOL_SETTINGS: [&str; 2] = ["spark.memory.storageFraction", LEGACY_MODE];
const SLOT_SETTINGS: [&str; 2] = ["spark.executor.cores", "spark.task.cpus"];
const LEGACY_MODE: &str = "spark.memory.useLegacyMode";
const LEGACY_FRACTIONS: [&str; 4] = [
    "spark.storage.memoryFraction",
    "spark.storage.safetyFraction",
    "spark.shuffle.memoryFraction",
    "spark.shuffle.safetyFraction",
];
/// With what has taken their place.
const REMOVED: [(&str, &str); 4] = [
    ("spark.storage.unrollFraction", "unrolling takes ordinary storage memory"),
    ("spark.shuffle.spill", "a shuffle always spills when it must"),
    ("spark.sql.tungsten.enabled", "Tungsten is always on"),
    ("spark.mesos.executor.memoryOverhead", "use spark.executor.memoryOverhead"),
];

pub fn shapes_layout(key: &str) -> bool {
    HEAP_SETTINGS.contains(&current_name(key)) || POOL_SETTINGS.contains(&key)
}

fn current_name(key: &str) -> &str {
    SparkConf::OLDER_NAMES.iter().find(|(older, _)| *older == key).map_or(key, |(_, current)| current)
}

pub fn remarks(conf: &BTreeMap<String, String>, has_heap: bool) -> Vec<String> {
    let get =
        |key: &str| conf.get(key).or_else(|| conf.iter().find(|(own, _)| current_name(own) == key).map(|it| it.1));
    let is_on = |key: &str| get(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
    let remark = |key: &str| -> Option<String> {
        let current = current_name(key);
        Some(match current {
            _ if current != key && conf.contains_key(current) => format!("has no effect, since {current} is set"),
            _ if let Some((_, now)) = REMOVED.iter().find(|(old, _)| *old == key) => {
                format!("is removed from Spark's settings and has no effect here; {now}")
            }
            LEGACY_MODE => "was removed in Spark 3.0, which ignores it; here, true selects the static policy".into(),
            _ if LEGACY_FRACTIONS.contains(&key) && !(is_on(LEGACY_MODE) && has_heap) => {
                "was removed in Spark 3.0 and has no effect; use spark.memory.fraction and spark.memory.storageFraction"
                    .into()
            }
            _ if HEAP_SETTINGS.contains(&current) && !has_heap => {
                "has no effect with --memory; set spark.executor.memory".into()
            }
            "spark.memory.fraction" | "spark.memory.storageFraction" if is_on(LEGACY_MODE) && has_heap => {
                format!("has no effect with {LEGACY_MODE}")
            }
            "spark.memory.offHeap.size" if !is_on("spark.memory.offHeap.enabled") => {
                "has no effect here without spark.memory.offHeap.enabled=true; Spark lets OFF_HEAP blocks fill it, \
                but leaves it out of the container"
                    .into()
            }
            "spark.executor.memoryOverheadFactor" | "spark.executor.minMemoryOverhead"
                if get("spark.executor.memoryOverhead").is_some() =>
            {
                "has no effect, since spark.executor.memoryOverhead is set".into()
            }
            "spark.executor.pyspark.memory" => {
                "is counted in the container, as Spark does only for a Python job".into()
            }
            _ if key.starts_with("spark.kubernetes.") && current != key => {
                format!("counts here, as it does on Kubernetes alone; {current} works on YARN too")
            }
            _ if current != key => format!("is deprecated, and still counts; its name is now {current}"),
            _ => return misspelling(key),
        })
    };
    conf.keys().filter_map(|key| Some(format!("{} {}", key.escape_debug(), remark(key)?))).collect()
}

/// Where a cluster would do otherwise than the plan shows. `has_slots` says that the cores were given in another way.
pub fn caveats(conf: &BTreeMap<String, String>, has_slots: bool) -> impl Iterator<Item = &'static str> {
    let master = conf.get("spark.master").map_or("", |master| master.trim());
    let is_local = master == "local" || master.starts_with("local[");
    let sets = |name: &str| conf.keys().any(|key| current_name(key) == name);
    let sets_overhead = sets("spark.executor.memoryOverhead") || sets("spark.executor.memoryOverheadFactor");
    let options = ["spark.executor.extraJavaOptions", "spark.executor.defaultJavaOptions"].map(|key| conf.get(key));
    let is_refused = options.into_iter().flatten().any(|it| it.contains("-Xmx") || it.contains("-Dspark"));
    let caveats = [
        (is_local, "with a local master, Spark's heap is spark.driver.memory, and there is no container"),
        (master.starts_with("spark://"), "a standalone cluster sets aside the heap alone"),
        (
            master.starts_with("k8s://") && !sets_overhead,
            "on Kubernetes, a Python or R job in cluster mode has an overhead factor of 0.4, and not 0.1",
        ),
        (
            !is_local && !has_slots && !sets("spark.executor.cores"),
            "spark.executor.cores is not set, so the shares are for this machine's cores; YARN and Kubernetes give 1",
        ),
        (is_refused, "Spark refuses -Xmx and -Dspark among an executor's Java options"),
    ];
    caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat))
}

fn misspelling(key: &str) -> Option<String> {
    let known = HEAP_SETTINGS.iter().chain(&POOL_SETTINGS).chain(&SLOT_SETTINGS).chain(&LEGACY_FRACTIONS);
    let distance = |other: &str| strsim::osa_distance(&key.to_lowercase(), &other.to_lowercase());
    let nearest = known.min_by_key(|other| (distance(other), **other != key))?;
    let is_real = *nearest == key || key == "spark.memory.unmanagedMemoryPollingInterval";
    let is_near =
        distance(nearest) <= 2 || key.starts_with("spark.memory.") || nearest.strip_prefix("spark.") == Some(key);
    (!is_real && is_near).then(|| format!("is no Spark setting and has no effect; did you mean {nearest}?"))
}
