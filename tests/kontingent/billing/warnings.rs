//! What `apply` says of a catalog that would cost its author money.

use serde_json::json;

use crate::world::*;

fn warnings(world: &World, file: &str, flags: &[&str]) -> String {
    let output = world.try_run(&[&["apply", world.file(file)], flags].concat());
    assert!(output.status.success());
    let printed = String::from_utf8(output.stderr).unwrap();
    printed.lines().filter_map(|line| line.strip_prefix("warning: ")).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn it_names_the_versions_and_tenants_that_get_a_new_operation_free() {
    let charge = |operation| {
        format!("{operation}: {{model: per_unit, price: '1', operations: [{operation}]}}")
    };
    let plan = |charges: String| {
        format!("plans: {{paid: {{pricing: {{currency: EUR, charges: {{{charges}}}}}}}}}\n")
    };
    let tenants = "tenants: {acme: {plan: paid}, globex: {plan: paid}, initech: {plan: paid}, gone: {plan: paid}}";
    let (world, server) =
        start(&format!("operations: {{search: }}\n{}{tenants}", plan(charge("search")))).await;
    let own = json!({"currency": "EUR", "charges": {"c": {"model": "per_unit", "price": "0.5", "operations": ["search"]}}});
    server.change_plan("initech", json!({"plan": "paid", "pricing": own})).await;
    server.change_plan("gone", json!({"plan": null})).await;

    let file = format!(
        "operations: {{export: }}\n{}",
        plan([charge("search"), charge("export")].join(", "))
    );
    insta::assert_snapshot!(warnings(&world, &file, &["--dry-run"]), @"
    the version `paid@1` gives away `export` to `acme`, `globex`: none of its charges covers that; move them to a version whose charges do
    the negotiated prices of `initech` on `paid@1` give away `export`: none of their charges covers that; make a plan change with prices that do
    ");
    insta::assert_snapshot!(warnings(&world, &file, &["--migrate"]), @"the negotiated prices of `initech` on `paid@2` give away `export`: none of their charges covers that; make a plan change with prices that do");
    server.change_plan("initech", json!({"plan": "paid"})).await;
    assert_eq!(warnings(&world, &file, &[]), "");
}

#[tokio::test]
async fn a_prorated_fee_with_included_units_draws_a_warning_here_and_in_the_editor() {
    let (world, server) = start(&plan("")).await;
    let admin = crate::pages::visitor::Visitor::member(&server, "admin").await;
    let tiers =
        "charges: {c: {model: graduated, tiers: [{up_to: 100000, price: '0'}, {price: '0.001'}]}}";
    let quota = "limits: {monthly: {type: quota, max: 100000, period: month}}";
    for (pricing, rest, warns) in [
        (format!("fee: '90', {tiers}"), "", true),
        (
            "fee: '90', charges: {c: {model: package, price: '1', size: 10, free: 100000}}".into(),
            "",
            true,
        ),
        ("fee: '90'".into(), quota, true),
        (format!("fee: '90', prorate: false, {tiers}"), quota, false),
        (format!("fee: '90', prorate: true, {tiers}"), quota, false),
        ("fee: '90', charges: {c: {model: per_unit, price: '1'}}".into(), quota, false),
        (tiers.into(), quota, false),
    ] {
        let file = format!("plans: {{team: {{pricing: {{currency: EUR, {pricing}}}, {rest}}}}}");
        let editor = async || admin.get(&format!("{}/plans/team/edit", server.control_url)).await;
        assert_eq!(warnings(&world, &file, &[]).contains("`prorate: false`"), warns, "{file}");
        let editor = editor().await;
        assert_eq!((editor.status, editor.text.contains("prorate: false")), (200, warns), "{file}");
    }
}
