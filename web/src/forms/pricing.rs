//! A plan's pricing as a part of its form.

use kontingent_domain::{Charge, Invalid, Pricing, Tier};
use serde_json::json;

use super::{Form, Kind, convert::convert};

pub const CHARGES: &str = "pricing.charges";

pub fn fill(form: &mut Form, pricing: &Pricing) {
    form.fill("pricing.", pricing);
    form.fill_rows(CHARGES, &pricing.charges);
}

/// Gives a charge that is new two tiers to start from.
pub fn complete(form: &mut Form) {
    for row in form.rows(CHARGES) {
        if form.rows(&format!("{row}tiers")).is_empty() {
            (0..2).for_each(|tier| form.set(format!("{row}tiers.{tier}.up_to"), ""));
        }
    }
}

/// A plan has no prices if none of this is filled in.
pub fn read(form: &Form) -> Result<Option<Pricing>, Invalid> {
    let amounts = [("currency", Kind::Text), ("fee", Kind::Money), ("minimum", Kind::Money)];
    let (mut pricing, charges) =
        (form.object("pricing.", &amounts)?, form.named(CHARGES, |row| charge(form, row))?);
    if pricing.is_empty() && charges.is_empty() {
        return Ok(None);
    }
    pricing.extend(form.object(
        "pricing.",
        &[("fee_every", Kind::Text), ("fee_in_advance", Kind::Flag), ("prorate", Kind::Flag)],
    )?);
    Ok(Some(Pricing { charges, ..convert("pricing.", pricing)? }))
}

fn charge(form: &Form, row: &str) -> Result<Charge, Invalid> {
    let mut charge = form.object(
        row,
        &[("model", Kind::Text), ("counts", Kind::Text), ("operations", Kind::Names)],
    )?;
    match form.get(&format!("{row}model")) {
        "per_unit" => {
            charge.extend(form.object(row, &[("price", Kind::Money), ("per", Kind::Count)])?)
        }
        "package" => charge.extend(form.object(
            row,
            &[("price", Kind::Money), ("size", Kind::Count), ("free", Kind::Count)],
        )?),
        _ => {
            let tier = |row: &String| {
                form.read(
                    row,
                    &[("up_to", Kind::Count), ("price", Kind::Money), ("flat_fee", Kind::Money)],
                )
            };
            let tiers: Vec<Tier> =
                form.rows(&format!("{row}tiers")).iter().map(tier).collect::<Result<_, _>>()?;
            charge.insert("tiers".into(), json!(tiers));
        }
    }
    convert(row, charge)
}
