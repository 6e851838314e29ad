//! Renders Markdown as styled lines. HTML and link URLs are shown verbatim, because the user
//! approves the text that an agent will read.

mod table;
#[cfg(test)]
mod tests;
mod wrap;

use std::mem;

use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use table::Table;
pub use wrap::{wrap_plain_text, wrap_spans};

use super::theme;

pub fn render_markdown(source: &str, width: usize) -> Vec<Line<'static>> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    let mut renderer = MarkdownRenderer { width, ..MarkdownRenderer::default() };
    Parser::new_ext(source.trim_start_matches('\u{feff}'), options)
        .for_each(|it| renderer.handle_event(it));
    renderer.flush();
    renderer.lines
}

/// The line prefix of a block quote, code block or list item.
struct Indent {
    /// The prefix of the first line only.
    marker: Option<String>,
    continuation: String,
}

#[derive(Default)]
struct MarkdownRenderer {
    width: usize,
    lines: Vec<Line<'static>>,
    /// The text of the current block.
    spans: Vec<Span<'static>>,
    styles: Vec<Style>,
    indents: Vec<Indent>,
    /// The next item number of each open list; `None` for an unordered list.
    list_counters: Vec<Option<u64>>,
    link_urls: Vec<Option<String>>,
    table: Option<Table>,
    needs_blank_line: bool,
}

impl MarkdownRenderer {
    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start_tag(tag),
            Event::End(tag) => self.end_tag(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write_text(&text, theme::PLAIN);
            }
            Event::Code(code) => self.write_text(&code, theme::ACCENT),
            Event::SoftBreak => self.write_text(" ", theme::PLAIN),
            Event::HardBreak => self.write_text("\n", theme::PLAIN),
            Event::TaskListMarker(true) => self.write_text("[x] ", theme::SUCCESS),
            Event::TaskListMarker(false) => self.write_text("[ ] ", theme::PLAIN),
            Event::Rule => {
                self.flush();
                self.write_text(&"─".repeat(self.get_available_width()), theme::MUTED);
                self.end_block();
            }
            // These extensions are not enabled.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start_tag(&mut self, tag: Tag) {
        let mut style = theme::PLAIN;
        match tag {
            Tag::Emphasis => style = Modifier::ITALIC.into(),
            Tag::Strong => style = theme::STRONG,
            Tag::Strikethrough => style = Modifier::CROSSED_OUT.into(),
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                let is_autolink = matches!(link_type, LinkType::Autolink | LinkType::Email);
                self.link_urls.push((!is_autolink).then(|| format!(" ({dest_url})")));
                style = Modifier::UNDERLINED.into();
            }
            Tag::TableHead | Tag::TableRow => {
                self.table.iter_mut().for_each(|table| table.rows.push(Vec::new()));
                if tag == Tag::TableHead {
                    style = theme::STRONG;
                }
            }
            Tag::TableCell => {}
            block => style = self.start_block(block),
        }
        self.styles.push(self.get_current_style().patch(style));
    }

    fn start_block(&mut self, tag: Tag) -> Style {
        self.flush();
        match tag {
            Tag::Heading { level, .. } => {
                let is_major = level <= HeadingLevel::H2;
                self.write_text(&format!("{} ", "#".repeat(level as usize)), theme::MUTED);
                return if is_major { theme::STRONG.patch(theme::ACCENT) } else { theme::STRONG };
            }
            Tag::BlockQuote(_) => self.push_indent(None, "▌ ".into()),
            Tag::CodeBlock(_) => self.push_indent(None, "│ ".into()),
            Tag::HtmlBlock => return theme::MUTED,
            Tag::List(first) => self.list_counters.push(first),
            Tag::Item => {
                let marker = match self.list_counters.last_mut() {
                    Some(Some(next)) => format!("{}. ", mem::replace(next, *next + 1)),
                    _ => "• ".into(),
                };
                let continuation = " ".repeat(marker.chars().count());
                self.push_indent(Some(marker), continuation);
            }
            Tag::Table(alignments) => self.table = Some(Table { alignments, rows: Vec::new() }),
            _ => {}
        }
        theme::PLAIN
    }

    fn end_tag(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Link | TagEnd::Image => {
                if let Some(url) = self.link_urls.pop().flatten() {
                    self.write_text(&url, theme::MUTED);
                }
            }
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock => {
                self.end_block();
                self.indents.pop();
            }
            TagEnd::Item => {
                self.flush();
                if self.indents.last().is_some_and(|indent| indent.marker.is_some()) {
                    self.emit_lines(vec![Line::default()]);
                }
                self.indents.pop();
            }
            TagEnd::List(_) => {
                self.list_counters.pop();
                self.needs_blank_line |= self.list_counters.is_empty();
            }
            TagEnd::TableCell => {
                if let Some(row) = self.table.as_mut().and_then(|table| table.rows.last_mut()) {
                    row.push(mem::take(&mut self.spans));
                }
            }
            TagEnd::Table => {
                let lines =
                    self.table.take().map(|table| table.render_lines(self.get_available_width()));
                self.emit_lines(lines.unwrap_or_default());
                self.needs_blank_line = true;
            }
            _ => {}
        }
    }

    fn get_current_style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write_text(&mut self, text: &str, style: Style) {
        self.spans.push(Span::styled(text.to_owned(), self.get_current_style().patch(style)));
    }

    fn push_indent(&mut self, marker: Option<String>, continuation: String) {
        self.emit_pending_blank_line();
        self.indents.push(Indent { marker, continuation });
    }

    /// Returns the count and total width of the rendered indents, limited to half the line width.
    fn measure_indents(&self) -> (usize, usize) {
        let ends = self.indents.iter().scan(0, |end, indent| {
            *end += indent.continuation.chars().count();
            Some(*end)
        });
        (1..).zip(ends).take_while(|(_, end)| *end <= self.width / 2).last().unwrap_or_default()
    }

    fn get_available_width(&self) -> usize {
        self.width - self.measure_indents().1
    }

    fn end_block(&mut self) {
        self.flush();
        self.needs_blank_line = true;
    }

    fn flush(&mut self) {
        if !self.spans.is_empty() {
            let lines = wrap_spans(&mem::take(&mut self.spans), self.get_available_width());
            self.emit_lines(lines);
        }
    }

    fn emit_pending_blank_line(&mut self) {
        if mem::take(&mut self.needs_blank_line) {
            self.emit_lines(vec![Line::default()]);
        }
    }

    fn emit_lines(&mut self, lines: Vec<Line<'static>>) {
        self.emit_pending_blank_line();
        let (indent_count, _) = self.measure_indents();
        for line in lines {
            let indents =
                self.indents[..indent_count].iter_mut().map(|indent| match indent.marker.take() {
                    Some(marker) => Span::styled(marker, theme::ACCENT),
                    None => Span::styled(indent.continuation.clone(), theme::MUTED),
                });
            self.lines.push(indents.chain(line).collect());
        }
    }
}
