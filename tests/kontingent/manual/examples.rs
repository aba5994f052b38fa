//! Follows each page from top to bottom as a reader would, on a `kontingent dev` of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{
    answers::Answer,
    blocks::{Action, Mode, Step, steps},
    is_markdown, paths_under, read,
    terminal::Terminal,
};
use crate::world::eventually;

const FIRST_MONTH: &str = "docs/first-month.md";
const GUIDES: &str = "docs/guides";

#[tokio::test]
async fn the_readme() {
    follow_all(vec!["README.md".into()]).await;
}

#[tokio::test]
async fn the_first_month() {
    follow_all(vec![FIRST_MONTH.into()]).await;
}

#[tokio::test]
async fn the_guides() {
    follow_all(paths_under(GUIDES)).await;
}

#[tokio::test]
async fn all_other_pages() {
    let mut pages = paths_under("docs");
    let elsewhere = [FIRST_MONTH, GUIDES];
    pages.retain(|page| !elsewhere.iter().any(|other| page.starts_with(other)));
    follow_all(pages).await;
}

async fn follow_all(pages: Vec<PathBuf>) {
    let (mut followed, mut faults) = (0, Vec::new());
    for page in pages.iter().filter(|page| is_markdown(page)) {
        match follow(page).await {
            Ok(steps) => followed += steps,
            Err(fault) => faults.push(format!("{}: {fault:#}", page.display())),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(followed > 0, "there was no example in {pages:?}");
}

/// Returns the number of steps that the page has.
async fn follow(page: &Path) -> Result<usize> {
    let steps = steps(&read(page))?;
    let Some(first) = steps.first() else { return Ok(0) };
    let mut terminal = Terminal::new()?;
    if matches!(first.action, Action::Run { mode: Mode::OnDemo, .. }) {
        terminal.start_kontingent("./run")?;
    } else if !starts_kontingent(first) {
        terminal.start_kontingent(&practice_server()?)?;
    }
    for step in &steps {
        take(step, &mut terminal).await.with_context(|| format!("line {}", step.line))?;
        terminal.let_kontingent_catch_up().await?;
    }
    Ok(steps.len())
}

fn starts_kontingent(step: &Step) -> bool {
    matches!(step.action, Action::Serve { .. }) && step.text.starts_with("./run")
}

/// The command that the other pages send the reader to.
fn practice_server() -> Result<String> {
    let start = steps(&read(FIRST_MONTH))?.into_iter().find(starts_kontingent);
    Ok(start.context("the first month starts no server")?.text)
}

async fn take(step: &Step, terminal: &mut Terminal) -> Result<()> {
    let text = &step.text;
    match &step.action {
        Action::Serve { .. } if starts_kontingent(step) => terminal.start_kontingent(text),
        Action::Serve { port } => terminal.start_program(text, *port),
        Action::Apply => {
            terminal.save("example.yaml", text)?;
            run(terminal, "kontingent apply ~/example.yaml", Mode::Succeeds, None)
        }
        Action::Save { name } => {
            terminal.save(name, text)?;
            if !name.ends_with(".yaml") {
                return Ok(());
            }
            run(terminal, &format!("kontingent apply ~/{name} --dry-run"), Mode::Succeeds, None)
        }
        Action::Run { mode: Mode::Eventually, answer } => {
            let mut reported = String::new();
            eventually(&format!("line {} gave its answer", step.line), async || {
                let Err(fault) = run(terminal, text, Mode::Succeeds, answer.as_ref()) else {
                    return true;
                };
                // The harness shows this only if the answer never comes.
                if reported != fault.to_string() {
                    reported = fault.to_string();
                    eprintln!("{reported}");
                }
                false
            })
            .await;
            Ok(())
        }
        Action::Run { mode, answer } => run(terminal, text, *mode, answer.as_ref()),
    }
}

fn run(terminal: &Terminal, commands: &str, mode: Mode, answer: Option<&Answer>) -> Result<()> {
    let outcome = terminal.run(commands)?;
    let printed = &outcome.printed;
    let ending = if outcome.succeeded { "succeeded" } else { "failed" };
    ensure!(outcome.succeeded != (mode == Mode::Fails), "it {ending}:\n{commands}\n{printed}");
    if let Some(answer) = answer {
        let shown = answer.shown();
        ensure!(answer.matches(printed), "the page shows\n{shown}but this was printed:\n{printed}");
    }
    Ok(())
}
