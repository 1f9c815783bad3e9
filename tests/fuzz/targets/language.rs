#![no_main]

use gaul::Script;

const ROW: &[u8] = br#"{"a":1,"b":"x:y","c":2.5,"p":[{"a":1,"b":"2021-02-03"}],"e":{"f":[1,2]}}"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A script that could name a URL or a path, or compute one, is only parsed.
    let may_reach_out = ["read", "write", "tee", "sqlite", "/", "\\", "f\"", "sort", "identify"].iter().any(|word| text.contains(word));
    if let (Ok(script), false) = (Script::parse(text), may_reach_out) {
        let _ = script.check(&gaul_fuzz::options(&gaul_fuzz::file("in.jsonl", ROW)));
    }
});
