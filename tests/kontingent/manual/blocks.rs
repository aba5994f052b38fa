//! What a page's code blocks ask for. The words after the opening fence say it:
//!
//! | Fence | The block is |
//! |---|---|
//! | `sh` | run, and must succeed. An HTTP error makes `curl` fail |
//! | `sh fails` | run, and must fail |
//! | `sh eventually` | run again and again, until it gives its answer |
//! | `sh demo` | run against the demo, rather than an empty practice server |
//! | `sh serves=PORT` | one command that keeps running, and listens on that port |
//! | `json` or `text` | the answer to the `sh` block before it |
//! | `yaml` | applied as a catalog |
//! | `LANGUAGE file=NAME` | saved under that name. YAML must also pass `apply --dry-run` |
//! | `LANGUAGE skip=REASON`, or `mermaid` | left alone |
//!
//! Any other fence is an error, so that no example goes untested by accident.

use anyhow::{Result, bail};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::{answers::Answer, line_at};

pub struct Step {
    pub line: usize,
    pub text: String,
    pub action: Action,
}

pub enum Action {
    Run { mode: Mode, answer: Option<Answer> },
    Serve { port: u16 },
    Apply,
    Save { name: String },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Succeeds,
    Fails,
    Eventually,
    OnDemo,
}

struct Block {
    line: usize,
    fence: String,
    text: String,
}

fn blocks(page: &str) -> Vec<Block> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for (event, range) in Parser::new(page).into_offset_iter() {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(kind)), _) => {
                let fence = match kind {
                    CodeBlockKind::Fenced(fence) => fence.into_string(),
                    CodeBlockKind::Indented => String::new(),
                };
                open = Some(Block { line: line_at(page, range.start), fence, text: String::new() });
            }
            (Event::Text(text), Some(block)) => block.text += &text,
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

pub fn steps(page: &str) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    let mut blocks = blocks(page).into_iter().peekable();
    while let Some(Block { line, fence, text }) = blocks.next() {
        let mut run = |mode| {
            let answer = blocks.next_if(|next| ["json", "text"].contains(&&*next.fence));
            let answer = answer.map(|block| match &*block.fence {
                "json" => Answer::Json(block.text),
                _ => Answer::Lines(block.text),
            });
            Action::Run { mode, answer }
        };
        let action = match fence.split([' ', '=']).collect::<Vec<_>>()[..] {
            ["mermaid"] | [_, "skip", _] => continue,
            ["sh"] => run(Mode::Succeeds),
            ["sh", "fails"] => run(Mode::Fails),
            ["sh", "eventually"] => run(Mode::Eventually),
            ["sh", "demo"] => run(Mode::OnDemo),
            ["sh", "serves", port] => Action::Serve { port: port.parse()? },
            ["yaml"] => Action::Apply,
            [_, "file", name] => Action::Save { name: name.into() },
            _ => bail!("line {line}: cannot test a `{fence}` block here; see {}", file!()),
        };
        steps.push(Step { line, text, action });
    }
    Ok(steps)
}

#[test]
fn a_block_that_would_go_untested_is_an_error() {
    for fence in ["", "bash", "yml", "sh skip", "sh evntually", "json"] {
        assert!(steps(&format!("```{fence}\nx\n```")).is_err(), "{fence}");
    }
}
