//! The Lua scripts. The `#!lua` line makes Redis refuse one whole, rather than half-way, when its
//! memory is full or it is a replica.

use std::sync::LazyLock;

pub(crate) struct Script {
    pub source: &'static str,
    pub hash: LazyLock<String>,
}

macro_rules! script {
    ($name:ident, $($head:literal +)? [$($file:literal),+]) => {
        pub(crate) static $name: Script = {
            const SOURCE: &str = concat!($($head,)? $(include_str!(concat!("../lua/", $file, ".lua"))),+);
            Script { source: SOURCE, hash: LazyLock::new(|| redis::Script::new(SOURCE).get_hash().into()) }
        };
    };
}

script!(DECIDE, "#!lua\n" + ["cells", "decide", "rules", "general_path"]);
script!(RAISE, "#!lua\n" + ["cells", "raise"]);
script!(CLEAR, "#!lua\n" + ["cells", "clear"]);
script!(EXTEND, "#!lua\n" + ["extend"]);
script!(HOLDS, "#!lua flags=no-writes\n" + ["holds"]);
script!(SEAL, ["seal"]);
script!(DISCARD, ["discard"]);
