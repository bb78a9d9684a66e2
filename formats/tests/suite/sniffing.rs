use brimful_formats::{Format, ReadOptions};

use crate::read;

fn shown(text: &str, format: Format) -> String {
    match read(text.as_bytes(), &ReadOptions { format: Some(format), ..Default::default() }) {
        Ok(rows) => Vec::from_iter(rows.iter().map(|row| row.join("/"))).join(" "),
        Err(error) => error.to_string(),
    }
}

#[test]
fn a_table_saved_in_other_ways_reads_the_same() {
    for text in [
        "name,price\npen,1\nink,2",
        "name;price\r\npen;1\r\nink;2\r\n",
        "name\tprice\rpen\t1\rink\t2\r",
        "name|price\n\npen|1\n  \nink|2\n\n",
        "\"name\"\t\"price\"\n\"pen\"\t1\n\"ink\"\t2\n",
        "Stock\n\nname,price\npen,1\nink,2\n",
        "Stock;\nMarch 2024;\n;\nname;price\npen;1\n;\nink;2\n",
        "Stock, by item\nname;price\npen;1\nink;2\n",
        "sep=;\nname;price\npen;1\nink;2\n",
    ] {
        assert_eq!(shown(text, Format::Csv), "name/price pen/1 ink/2", "{text:?}");
    }
}

#[test]
fn what_only_looks_like_a_title_or_a_delimiter_is_data() {
    for (text, expected) in [
        ("name,\npen,1\nink,2\n", "name/ pen/1 ink/2"),
        (",price\npen,1\n", "/price pen/1"),
        ("price\n1,5\n2,5\n", "price 1,5 2,5"),
        ("name\npen\n\nink\n", "name pen  ink"),
        ("name;price\npen;1,5\nink;2,5\n", "name/price pen/1,5 ink/2,5"),
        ("a,b,c,d\n1,2\n3,4\n", "a/b/c/d 1/2// 3/4//"),
        ("a,b\n\"Weird Al\" Yankovic,5\" pipe\n", "a/b \"Weird Al\" Yankovic/5\" pipe"),
    ] {
        assert_eq!(shown(text, Format::Csv), expected, "{text:?}");
    }
    assert_eq!(shown("a\tb\n\"x\t1\ny\"\t2\nz\"z\t3\n", Format::Tsv), "a/b \"x/1 y\"/2 z\"z/3");
    assert_eq!(shown("a\tb\n\"x\ty\"\t1\n", Format::Tsv), "a/b x\ty/1");
}

#[test]
fn what_cannot_be_read_for_sure_names_its_remedy() {
    for (text, remedy) in [
        ("a;b,c\n1;2,3\n", "name it"),
        ("a,b\n1,2\n1,2,3\n", "drop extra cells"),
        ("a,b\n1,\"2\n3,4\n", "never closed"),
        ("a,b\n1,\"2\n3,\"4\n", "closing quote"),
        ("a\0,\0b\0\n\0", "name that encoding"),
    ] {
        assert!(shown(text, Format::Csv).contains(remedy), "{text:?}: {}", shown(text, Format::Csv));
    }
}
