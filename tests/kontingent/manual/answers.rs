//! Compares what an example printed with the answer that the manual shows. The manual leaves out
//! fields and lines that do not matter, and writes `…` for any text.

use serde_json::{Deserializer, Value};

pub enum Answer {
    /// One or more JSON values. An object may have more fields, but a list has no more items.
    Json(String),
    /// Lines in this order, with any others between them.
    Lines(String),
}

impl Answer {
    pub fn shown(&self) -> &str {
        let (Self::Json(shown) | Self::Lines(shown)) = self;
        shown
    }

    pub fn matches(&self, printed: &str) -> bool {
        match self {
            Self::Json(shown) => values(shown)
                .zip(values(printed))
                .is_some_and(|(shown, printed)| value_matches(&shown, &printed)),
            Self::Lines(shown) => {
                let mut printed = printed.lines();
                shown.lines().all(|shown| printed.any(|line| text_matches(shown, line.trim_end())))
            }
        }
    }
}

/// The values that stand one after another in `text`, as a list.
fn values(text: &str) -> Option<Value> {
    Deserializer::from_str(text).into_iter::<Value>().map(Result::ok).collect()
}

fn value_matches(shown: &Value, printed: &Value) -> bool {
    match (shown, printed) {
        (Value::Object(shown), Value::Object(printed)) => shown.iter().all(|(name, shown)| {
            printed.get(name).is_some_and(|printed| value_matches(shown, printed))
        }),
        (Value::Array(shown), Value::Array(printed)) => {
            shown.len() == printed.len()
                && shown.iter().zip(printed).all(|(shown, printed)| value_matches(shown, printed))
        }
        (Value::String(shown), Value::String(printed)) => text_matches(shown, printed),
        _ => shown == printed,
    }
}

fn text_matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return shown == printed };
    printed.strip_prefix(start).is_some_and(|printed| {
        (0..=printed.len()).filter_map(|at| printed.get(at..)).any(|end| text_matches(rest, end))
    })
}

#[test]
fn an_answer_may_leave_things_out_but_not_differ() {
    let json = Answer::Json(r#"{"id": "key_…", "lines": [{"units": 5}], "next": null}"#.into());
    let right = r#"{"id": "key_7", "lines": [{"units": 5, "day": 1}], "next": null, "more": 1}"#;
    assert!(json.matches(right));
    for (part, wrong) in [("key_", "ten_"), ("5", "6"), ("}]", "}, {}]"), ("next", "last")] {
        assert!(!json.matches(&right.replace(part, wrong)), "{wrong}");
    }
    assert!(!json.matches("") && !json.matches(&right.repeat(2)));

    let lines = Answer::Lines("+ plan …\nFaults: 0.\n".into());
    assert!(lines.matches("+ plan team\nmore\nFaults: 0.\n"));
    for wrong in ["Faults: 0.\n+ plan team", "+ plan team\nFaults: 0.5", "+ plan team"] {
        assert!(!lines.matches(wrong), "{wrong}");
    }
}
