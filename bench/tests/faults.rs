use std::process::Command;

/// Needs `kontingent` to be built, as `cargo test --workspace` does.
#[test]
fn a_short_fault_run_keeps_the_guarantees() {
    let run = Command::new(env!("CARGO_BIN_EXE_kontingent-bench"))
        .args(["faults", "--faults=16", "--checks=5000"])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
    assert!(run.status.success() && printed.contains("No unit was lost or doubled."), "{printed}");
}
