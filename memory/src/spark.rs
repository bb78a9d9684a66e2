//! Spark's memory settings, and the layout that Spark computes from them.

use std::collections::BTreeMap;

use crate::{ByteSize, Error, Layout, PageKind, Policy, Regions, Result};

const MIB: u64 = 1 << 20;

/// Settings under Spark's names. Those that do not concern memory are ignored.
#[derive(Clone, Debug, Default)]
pub struct SparkConf(BTreeMap<String, String>);

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for SparkConf {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(settings: I) -> Self {
        let mut settings = BTreeMap::from_iter(settings.into_iter().map(|(key, value)| (key.into(), value.into())));
        for (older, current) in Self::OLDER_NAMES {
            if let Some(value) = settings.get(older).cloned() {
                settings.entry(current.into()).or_insert(value);
            }
        }
        Self(settings)
    }
}

impl SparkConf {
    /// Names that Spark still honours, each with the one that has taken its place and that counts if both are set.
    pub const OLDER_NAMES: [(&str, &str); 3] = [
        ("spark.yarn.executor.memoryOverhead", "spark.executor.memoryOverhead"),
        ("spark.kubernetes.memoryOverheadFactor", "spark.executor.memoryOverheadFactor"),
        ("spark.unsafe.offHeap", "spark.memory.offHeap.enabled"),
    ];

    /// How many tasks `spark.executor.cores` and `spark.task.cpus` allow at once, if the first is set.
    pub fn cores(&self) -> Result<Option<usize>> {
        let whole = |text: &str| text.parse::<usize>().ok().filter(|&cores| cores > 0);
        let cores = self.read("spark.executor.cores", "a whole number above 0", whole)?;
        // In billionths, so that 0.1 goes into 1 exactly ten times.
        let billionths = |cpus: f64| (cpus * 1e9).round() as u128;
        let positive = |text: &str| text.parse().ok().map(billionths).filter(|&cpus| cpus > 0);
        let cpus = self.read("spark.task.cpus", "a number above 0", positive)?.unwrap_or(billionths(1.0));
        match cores.map(|cores| billionths(cores as f64) / cpus) {
            Some(0) => Err(Error::setting("spark.task.cpus must not exceed spark.executor.cores")),
            tasks => Ok(tasks.map(|tasks| tasks as usize)),
        }
    }

    /// Whether these settings size the heap, and so replace a budget.
    pub fn sets_layout(&self) -> bool {
        self.0.contains_key("spark.executor.memory")
    }

    /// `spark.memory.storageFraction`.
    pub fn storage_fraction(&self) -> Result<f64> {
        self.fraction("spark.memory.storageFraction", 0.5)
    }

    /// The policy that `spark.memory.useLegacyMode` selects.
    pub fn policy(&self) -> Result<Policy> {
        Ok(if self.flag("spark.memory.useLegacyMode")? { Policy::Static } else { Policy::Unified })
    }

    fn read<T>(&self, key: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(text) = self.0.get(key) else { return Ok(None) };
        match parse(&text.trim().to_ascii_lowercase()) {
            Some(value) => Ok(Some(value)),
            None => Err(Error::setting(format!("{key} must be {expected}, not {text:?}"))),
        }
    }

    /// A size in bytes, rounded down to the setting's own unit, which a bare number also has.
    fn size(&self, key: &str, unit: u64) -> Result<Option<u64>> {
        self.read(key, "a whole number with an optional unit b, k, m, g, t or p", |text| {
            let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
            let factor = match suffix {
                "" => unit,
                "b" => 1,
                _ => {
                    let letter = suffix.strip_suffix('b').unwrap_or(suffix);
                    let power = ["k", "m", "g", "t", "p"].iter().position(|&known| known == letter)?;
                    1024 << (10 * power)
                }
            };
            // The bound keeps sums of sizes from overflowing.
            let bytes = digits.parse::<u64>().ok()?.checked_mul(factor).filter(|&bytes| bytes < 1 << 60)?;
            Some(bytes / unit * unit)
        })
    }

    fn fraction(&self, key: &str, default: f64) -> Result<f64> {
        let parse = |text: &str| text.parse().ok().filter(|n: &f64| n.is_finite() && *n >= 0.0);
        Ok(self.read(key, "a number that is not negative", parse)?.unwrap_or(default))
    }

    fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.read(key, "true or false", |text| text.parse().ok())?.unwrap_or(false))
    }

    /// The reserve and the on-heap pools of `UnifiedMemoryManager`.
    fn unified(&self, heap: u64) -> Result<(u64, Regions)> {
        let reserved = self.size("spark.testing.reservedMemory", 1)?.unwrap_or(300 * MIB);
        check_heap(heap, reserved + reserved.div_ceil(2))?;
        if let Some(as_bytes) = self.size("spark.executor.memory", 1)? {
            check_heap(as_bytes, reserved + reserved.div_ceil(2))?;
        }
        let unified = scale(heap - reserved, self.fraction("spark.memory.fraction", 0.6)?);
        Ok((reserved, Regions::split(unified, self.storage_fraction()?)?))
    }

    /// The same for `StaticMemoryManager`.
    fn legacy(&self, heap: u64) -> Result<(u64, Regions)> {
        check_heap(heap, 32 * MIB)?;
        let pool = |name: &str, fraction: f64, safety: f64| -> Result<u64> {
            let fraction = self.fraction(&format!("spark.{name}.memoryFraction"), fraction)?;
            Ok((heap as f64 * fraction * self.fraction(&format!("spark.{name}.safetyFraction"), safety)?) as u64)
        };
        let storage = pool("storage", 0.6, 0.9)?;
        Ok((0, Regions { unified: storage.saturating_add(pool("shuffle", 0.2, 0.8)?), storage }))
    }

    fn off_heap(&self, policy: Policy) -> Result<Regions> {
        if !self.flag("spark.memory.offHeap.enabled")? {
            return Ok(Regions::default());
        }
        let size = self.size("spark.memory.offHeap.size", 1)?.filter(|&size| size > 0);
        let size =
            size.ok_or_else(|| Error::setting("spark.memory.offHeap.enabled needs a spark.memory.offHeap.size"))?;
        match policy {
            Policy::Unified => Regions::split(size, self.storage_fraction()?),
            Policy::Static => Regions::split(size, 0.0),
        }
    }

    fn overhead(&self, heap: u64) -> Result<u64> {
        let least = self.size("spark.executor.minMemoryOverhead", MIB)?.unwrap_or(384 * MIB);
        let key = "spark.executor.memoryOverheadFactor";
        let factor = self.fraction(key, 0.1)?;
        // Only Kubernetes' own name for it allows zero.
        if factor == 0.0 && self.0.get(key) != self.0.get("spark.kubernetes.memoryOverheadFactor") {
            return Err(Error::setting(format!("{key} must be above 0")));
        }
        let by_factor = scale(heap / MIB, factor).min(1 << 40) * MIB;
        Ok(self.size("spark.executor.memoryOverhead", MIB)?.unwrap_or(by_factor.max(least)))
    }
}

fn scale(size: u64, fraction: f64) -> u64 {
    (size as f64 * fraction) as u64
}

fn check_heap(heap: u64, least: u64) -> Result<()> {
    if heap < least {
        let (heap, least) = (ByteSize(heap), ByteSize(least));
        return Err(Error::setting(format!("spark.executor.memory must be at least {least}, not {heap}")));
    }
    Ok(())
}

impl Layout {
    /// The layout that Spark computes where the JVM reports its whole heap, as it does with the G1 collector.
    /// The limit on RSS is the heap plus the off-heap size.
    ///
    /// ```
    /// use brimful_memory::{Layout, SparkConf};
    ///
    /// let layout = Layout::from_spark(&SparkConf::from_iter([("spark.executor.memory", "1g")]))?;
    /// assert_eq!(layout.pools.unified, 455_501_414);
    /// assert_eq!(layout.container(), 1408 << 20);
    /// # Ok::<(), brimful_memory::Error>(())
    /// ```
    pub fn from_spark(conf: &SparkConf) -> Result<Self> {
        let heap = conf.size("spark.executor.memory", MIB)?.unwrap_or(1024 * MIB);
        let policy = conf.policy()?;
        let (reserved, pools) = match policy {
            Policy::Unified => conf.unified(heap)?,
            Policy::Static => conf.legacy(heap)?,
        };
        let user = (heap - reserved).checked_sub(pools.unified).filter(|_| pools.unified > pools.storage);
        let user = user.ok_or_else(|| {
            Error::setting("the memory fractions must leave some memory for execution, and add up to 1 at most")
        })?;
        let off_heap = conf.off_heap(policy)?;
        Ok(Self {
            budget: heap + off_heap.unified,
            reserved,
            user,
            pools,
            off_heap,
            overhead: conf.overhead(heap)?,
            python: conf.size("spark.executor.pyspark.memory", MIB)?.unwrap_or(0),
            page_kind: if off_heap.unified > 0 { PageKind::OffHeap } else { PageKind::OnHeap },
            policy,
        })
    }
}
