//! Writes a tariff into a call, in the format that `lua/spend.lua` describes.

use kontingent_domain::{
    Charge, Model,
    rule::MAX_EXACT,
    spend::{Scale, Tariff},
};

use crate::{
    msgpack::ArrayWriter,
    script_layout::{MODEL_GRADUATED, MODEL_PACKAGE, MODEL_VOLUME},
};

pub(crate) fn write_tariff(tariff: &Tariff, to: &mut ArrayWriter) {
    // Lua counts from 1.
    let position = |meter: usize| meter as i64 + 1;
    to.numbers(&[tariff.meters.len() as i64, tariff.linear.len() as i64]);
    tariff.linear.iter().for_each(|term| to.numbers(&[position(term.meter), term.factor]));
    to.numbers(&[tariff.tiered.len() as i64]);
    for term in &tariff.tiered {
        let model = match term.charge.charge.model {
            Model::Package => MODEL_PACKAGE,
            Model::Volume => MODEL_VOLUME,
            Model::Graduated | Model::PerUnit | Model::Listed => MODEL_GRADUATED,
        };
        to.numbers(&[
            model,
            position(term.numbered.start),
            position(term.own),
            position(term.numbered.end - 1),
        ]);
        to.flag(term.has_unbilled);
        to.number_or_false(term.group.map(position));
        write_tiers(&term.charge.charge, tariff.scale, to);
    }
}

fn write_tiers(charge: &Charge, scale: Scale, to: &mut ArrayWriter) {
    if let (Some(price), Some(size)) = (charge.price, charge.size) {
        return to.numbers(&[1, charge.free.unwrap_or(0), scale.of_price(price), size]);
    }
    to.numbers(&[charge.tiers.len() as i64]);
    for tier in &charge.tiers {
        to.numbers(&[
            tier.up_to.unwrap_or(MAX_EXACT),
            scale.of_price(tier.price),
            scale.of_price(tier.flat_fee),
        ]);
    }
}
