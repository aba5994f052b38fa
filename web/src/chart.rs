//! A chart of stacked bars, one for each day. Only the bars are SVG, so that the labels stay
//! readable text at any width.

use askama::Template;
use kontingent_domain::Date;

use crate::humanize;

/// Series beyond this many are added up into one.
const MAX_SERIES: usize = 5;

#[derive(Template)]
#[template(path = "parts/chart.html")]
pub struct Chart {
    caption: String,
    days: Vec<Date>,
    series: Vec<(String, Vec<i128>)>,
    /// The number in the first series' CSS class, such as 0 for `s0`. The others count up from it.
    first_style: usize,
}

impl askama::filters::HtmlSafe for Chart {}

struct Bar {
    x: usize,
    y: f64,
    height: f64,
    style: usize,
    title: String,
}

impl Chart {
    /// Each series has a value for each day.
    pub fn new(caption: &str, days: Vec<Date>, mut series: Vec<(String, Vec<i128>)>) -> Self {
        series.sort_by_key(|(_, values)| -values.iter().sum::<i128>());
        if series.len() > MAX_SERIES + 1 {
            let rest = series.split_off(MAX_SERIES);
            let sums = (0..days.len()).map(|day| rest.iter().map(|(_, values)| values[day]).sum());
            series.push((format!("{} others", rest.len()), sums.collect()));
        }
        Self { caption: caption.into(), days, series, first_style: 0 }
    }

    pub fn in_refusal_colour(self) -> Self {
        Self { first_style: MAX_SERIES + 1, ..self }
    }

    fn total(&self, day: usize) -> i128 {
        self.series.iter().map(|(_, values)| values[day].max(0)).sum()
    }

    /// The top of the y axis: an even, round number at or above the highest bar.
    fn top(&self) -> i128 {
        let highest = (0..self.days.len()).map(|day| self.total(day)).max().unwrap_or(0).max(2);
        let step = 10_i128.pow(highest.ilog10());
        [1, 2, 3, 4, 6, 8, 10]
            .map(|times| times * step)
            .into_iter()
            .find(|top| *top >= highest && top % 2 == 0)
            .unwrap_or(highest)
    }

    fn y_labels(&self) -> [String; 3] {
        let short = |value: i128| match [(1_000_000_000, "B"), (1_000_000, "M"), (1000, "K")]
            .iter()
            .find(|(size, _)| value >= *size)
        {
            Some((size, suffix)) => {
                format!("{}{suffix}", humanize::number(value as f64 / *size as f64))
            }
            None => value.to_string(),
        };
        [self.top(), self.top() / 2, 0].map(short)
    }

    fn bars(&self) -> Vec<Bar> {
        let (top, mut bars) = (self.top() as f64, Vec::new());
        for (day, date) in self.days.iter().enumerate() {
            let mut y = 100.0;
            for (index, (name, values)) in
                self.series.iter().enumerate().filter(|(_, (_, values))| values[day] > 0)
            {
                let height = values[day] as f64 * 100.0 / top;
                y -= height;
                let title =
                    format!("{}, {name}: {}", humanize::date(date), humanize::number(values[day]));
                bars.push(Bar {
                    x: day * 10 + 1,
                    y,
                    height,
                    style: self.first_style + index,
                    title,
                });
            }
        }
        bars
    }

    /// For screen readers.
    fn summary(&self) -> String {
        let highest = (0..self.days.len()).max_by_key(|day| self.total(*day));
        highest.map_or_else(String::new, |day| {
            format!(
                "the most was {} on {}",
                humanize::number(self.total(day)),
                humanize::date(&self.days[day])
            )
        })
    }

    fn x_labels(&self) -> Vec<String> {
        let at = [0, self.days.len() / 2, self.days.len().saturating_sub(1)];
        at.iter().filter_map(|day| self.days.get(*day)).map(humanize::date).collect()
    }
}
