//! Features: values that a plan hands to the operator's API with each decision, such as `sso: true`.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Number, Value};
use utoipa::ToSchema;

use crate::{Invalid, Name, Text};

const MAX_FEATURES: usize = 100;

pub type Features = BTreeMap<Name, Feature>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Feature {
    Switch(bool),
    #[schema(value_type = f64)]
    Number(Number),
    Text(Text),
}

pub(crate) fn check_features(features: &Features) -> Result<(), Invalid> {
    if features.len() > MAX_FEATURES {
        return Err(Invalid::at("features", format!("there can be at most {MAX_FEATURES}")));
    }
    Ok(())
}

impl<'de> Deserialize<'de> for Feature {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(is_on) => Ok(Self::Switch(is_on)),
            Value::Number(number) => Ok(Self::Number(number)),
            Value::String(text) => text.parse().map(Self::Text).map_err(de::Error::custom),
            _ => Err(de::Error::custom("a feature is `true`, `false`, a number or a text")),
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Switch(is_on) => f.write_str(if *is_on { "yes" } else { "no" }),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
