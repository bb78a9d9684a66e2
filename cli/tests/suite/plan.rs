use serde_json::Value;

use crate::Desk;

fn json(desk: &Desk, args: &str) -> Value {
    serde_json::from_str(&desk.ok(&format!("brimful plan --json {args}"))).unwrap()
}

#[test]
fn json_is_what_spark_computes() {
    let desk = Desk::new();
    for line in include_str!("../../../memory/tests/spark/layouts.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let ours = json(
            &desk,
            &String::from_iter(
                case["conf"].as_object().unwrap().iter().map(|(key, value)| format!(" --conf {key}={value}")),
            ),
        );
        assert!(case["layout"].as_object().unwrap().iter().all(|(name, size)| ours[name] == *size), "{line}");
    }
}

#[test]
fn the_drawing_names_each_part_and_share() {
    let drawing = Desk::new().ok("brimful plan --conf spark.executor.memory=1g --conf spark.executor.cores=2");
    let rows = Vec::from_iter(drawing.lines().map(|line| Vec::from_iter(line.split_whitespace().take(2)).join(" ")));
    for row in
        ["container 1.4", "overhead 384", "reserved 300", "user 289.6", "storage 217.2", "greatest 217.2", "least 54.3"]
    {
        assert!(rows.iter().any(|it| it == row), "{row}\n{drawing}");
    }
}

#[test]
fn a_properties_file_is_read_and_its_slips_are_pointed_out() {
    let conf = "# ours\nspark.master local[2]\nspark.driver.memory: 9g\nspark.executor.memory\t2g \nspark.memory.fractoin=0.8\n\
        spark.shuffle.memoryFraction 0.4\nspark.memory.offHeap.size \\\n  1g\n";
    let desk = Desk::with("spark-defaults.conf", conf);
    let remarks = desk.sh("brimful plan --properties-file spark-defaults.conf").err;
    assert!(
        ["did you mean spark.memory.fraction", "memoryFraction was removed", "size has no effect"]
            .iter()
            .all(|it| remarks.contains(it))
    );
    assert_eq!(remarks.lines().count(), 4, "{remarks}");
    assert_eq!(json(&desk, "--properties-file spark-defaults.conf")["unified"], 1_099_746_508);
    assert!(desk.sh("echo a | brimful sort --properties-file spark-defaults.conf --stats").err.contains("of 2 GiB"));
}

#[test]
fn what_spark_rejects_is_rejected() {
    let desk = Desk::new();
    for (setting, reason) in [
        ("spark.executor.memory=449m", "450 MiB"),
        ("spark.executor.memory=1.5g", "whole number"),
        ("spark.memory.storageFraction=1", "below 1"),
        ("spark.executor.memoryOverheadFactor=0", "above 0"),
        ("spark.memory.offHeap.enabled=true", "offHeap.size"),
    ] {
        let outcome = desk.sh(&format!("brimful plan --conf {setting}"));
        assert!(outcome.status == 2 && outcome.err.contains(reason), "{setting}: {}", outcome.err);
    }
}

#[test]
fn the_largest_heap_for_a_container_is_found() {
    let desk = Desk::new();
    assert_eq!(
        ["834m", "4505m", "8g"]
            .map(|size| json(&desk, &format!("--container {size}"))["executor_memory"].as_u64().unwrap() >> 20),
        [450, 4096, 7448]
    );
    assert!(desk.sh("brimful plan --container 833m").err.contains("834 MiB"));
}

#[test]
fn older_names_count_as_they_do_in_spark() {
    let desk = Desk::new();
    let overhead =
        |settings: &str| json(&desk, &format!("--conf spark.executor.memory=10g {settings}"))["overhead"].clone();
    let (yarn, kubernetes) =
        ("--conf spark.yarn.executor.memoryOverhead=512", "--conf spark.kubernetes.memoryOverheadFactor=0.4");
    assert_eq!([overhead(yarn), overhead(kubernetes)], [512 << 20, 4096u64 << 20]);
    assert_eq!(overhead(&format!("{kubernetes} --conf spark.executor.memoryOverheadFactor=0.2")), 2048u64 << 20);
    assert!(desk.sh(&format!("brimful plan {yarn}")).err.contains("still counts"));
    assert!(desk.sh(&format!("brimful plan {yarn} {kubernetes}")).err.contains("Factor has no effect"));
    assert_eq!(
        json(&desk, "--conf spark.unsafe.offHeap=true --conf spark.memory.offHeap.size=1g")["off_heap"],
        1 << 30
    );
}

#[test]
fn it_says_where_a_cluster_would_do_otherwise() {
    let desk = Desk::new();
    for (setting, remark) in [
        ("master=k8s://x", "0.4"),
        ("master=local", "driver.memory"),
        ("task.cpus=2", "cores is not set"),
        ("executor.extraJavaOptions=-Xmx8g", "refuses"),
        ("memory.offHeap.size=1g", "OFF_HEAP blocks"),
        ("kubernetes.memoryOverheadFactor=0", "on YARN too"),
    ] {
        assert!(desk.sh(&format!("brimful plan --conf spark.{setting}")).err.contains(remark), "{setting}");
    }
    let off_heap = "--conf spark.memory.offHeap.enabled=true --conf spark.memory.offHeap.size=1000000000";
    assert_eq!(json(&desk, off_heap)["container"], 2361u64 << 20);
}
