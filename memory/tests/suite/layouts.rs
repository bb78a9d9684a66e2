use brimful_memory::{Layout, Result, SparkConf};
use serde_json::{Value, json};

fn layout(settings: &[(&str, &str)]) -> Result<Layout> {
    Layout::from_spark(&settings.iter().copied().collect())
}

#[test]
fn every_recorded_layout_matches_to_the_byte() {
    let lines = Vec::from_iter(include_str!("../spark/layouts.jsonl").lines());
    assert_eq!(lines.len(), 30);
    for line in lines {
        let case: Value = serde_json::from_str(line).unwrap();
        let conf: SparkConf =
            case["conf"].as_object().unwrap().iter().map(|(key, value)| (key, value.as_str().unwrap())).collect();
        let ours = Layout::from_spark(&conf).unwrap();
        let (pools, off_heap) = (ours.pools, ours.off_heap.unified);
        let ours = json!({"unified": pools.unified, "storage_region": pools.storage, "off_heap": off_heap, "overhead": ours.overhead, "container": ours.container()});
        assert_eq!(ours, case["layout"], "{line}");
    }
}

#[test]
fn the_heap_must_be_half_as_large_again_as_the_reserve() {
    let with = |heap, reserve| {
        layout(&[
            ("spark.executor.memory", heap),
            ("spark.testing.reservedMemory", reserve),
            ("spark.memory.fraction", "0.8"),
        ])
    };
    assert_eq!(with("1m", "307200").unwrap().pools.unified, 593_100);
    assert!(with("153600b", "307200").is_err() && with("449m", "300m").is_err() && with("450m", "300m").is_ok());
}

#[test]
fn sizes_are_spelt_as_spark_spells_them() {
    for size in ["1.5g", "1gib", "1 g", "-1g", "", "1024", "99999999999999999999g"] {
        assert!(layout(&[("spark.executor.memory", size)]).is_err(), "{size}");
    }
}

#[test]
fn the_static_model_has_its_own_fractions() {
    let pools = layout(&[("spark.memory.useLegacyMode", "true")]).unwrap().pools;
    assert_eq!((pools.storage, pools.unified - pools.storage), (579_820_584, 171_798_691));
}
