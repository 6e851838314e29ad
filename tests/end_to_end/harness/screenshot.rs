//! Renders a screen as SVG.

use std::fmt::Write;

use vt100::{Color, Screen};

const CELL_SIZE: (u16, u16) = (9, 18);
const MARGIN: u16 = 12;
const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#d5d9e0";
const ANSI_COLORS: [&str; 16] = [
    "#21252b", "#f0717a", "#8fcf7a", "#e8c06a", "#6cb0f5", "#c98ae8", "#5cc4cf",
    FOREGROUND, //
    "#5b6270", "#ff949b", "#b0eb9c", "#ffdb8f", "#95c9ff", "#e0adfa", "#86e1ea", "#ffffff",
];

/// Indexes from 16 up are xterm's color cube and its grayscale ramp.
fn format_color(color: Color, default: &str) -> String {
    let [red, green, blue] = match color {
        Color::Default => return default.to_owned(),
        Color::Idx(index @ ..16) => return ANSI_COLORS[usize::from(index)].to_owned(),
        Color::Idx(index @ 16..232) => {
            [36, 6, 1].map(|step| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / step % 6)])
        }
        Color::Idx(index) => [8 + 10 * (index - 232); 3],
        Color::Rgb(red, green, blue) => [red, green, blue],
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

pub fn render_svg(screen: &Screen) -> String {
    let (rows, cols) = (screen.size().0.get(), screen.size().1.get());
    let (width, height) = (cols * CELL_SIZE.0 + 2 * MARGIN, rows * CELL_SIZE.1 + 2 * MARGIN);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-size='14.95' \
         font-family='DejaVu Sans Mono,Menlo,Consolas,monospace'>\n\
         <rect width='{width}' height='{height}' rx='8' fill='{BACKGROUND}'/>\n"
    );
    for row in 0..rows {
        let cells = (0..cols).map(|col| (col, screen.cell(row, col).unwrap()));
        let styled = Vec::from_iter(cells.map(|(col, cell)| {
            let (foreground, background) = (
                format_color(cell.fgcolor(), FOREGROUND),
                format_color(cell.bgcolor(), BACKGROUND),
            );
            let (foreground, background) =
                if cell.inverse() { (background, foreground) } else { (foreground, background) };
            let attributes = [
                (cell.bold(), " font-weight='bold'"),
                (cell.dim(), " opacity='.6'"),
                (cell.italic(), " font-style='italic'"),
                (cell.underline(), " text-decoration='underline'"),
            ];
            let attributes = String::from_iter(attributes.iter().filter(|it| it.0).map(|it| it.1));
            ((foreground, background, attributes), MARGIN + col * CELL_SIZE.0, cell.contents())
        }));
        let top = MARGIN + row * CELL_SIZE.1;
        for run in styled.chunk_by(|one, other| one.0 == other.0) {
            let ((foreground, background, attributes), left, _) = &run[0];
            if background != BACKGROUND {
                let width = run.len() * usize::from(CELL_SIZE.0);
                write!(
                    svg,
                    "<rect x='{left}' y='{top}' width='{width}' height='{}' fill='{background}' \
                     shape-rendering='crispEdges'/>",
                    CELL_SIZE.1
                )
                .unwrap();
            }
            // Each word is positioned separately, so that the columns align in any font.
            for word in
                run.split(|(_, _, text)| text.trim().is_empty()).filter(|word| !word.is_empty())
            {
                let text = String::from_iter(word.iter().map(|(_, _, text)| *text));
                let text = text.replace('&', "&amp;").replace('<', "&lt;");
                let (x, y) = (word[0].1, top + 14);
                write!(svg, "<text x='{x}' y='{y}' fill='{foreground}'{attributes}>{text}</text>")
                    .unwrap();
            }
        }
        svg.push('\n');
    }
    svg + "</svg>\n"
}

#[test]
fn a_screenshot_has_the_colors_of_its_screen() {
    let mut parser = vt100::Parser::new(1.try_into().unwrap(), 9.try_into().unwrap(), 0);
    parser.process(b"\x1b[31ma\x1b[91mb\x1b[38;5;209mc\x1b[38;5;241md");
    let svg = render_svg(parser.screen());
    for text in ["#f0717a'>a", "#ff949b'>b", "#ff875f'>c", "#626262'>d"] {
        assert!(svg.contains(text), "{text} in {svg}");
    }
}
