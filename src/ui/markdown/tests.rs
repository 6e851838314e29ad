use super::*;

const SAMPLE: &str = "\
# Rate limiter

A **token bucket** for each `api_key`, as in [the RFC](https://example.com/rfc). It refills
lazily.

1. Parse the header
   - reject a blank key, and say which header was blank
   - [x] log it
2. Count

> Buckets are not shared
> between processes.
>
> 日本語の文章は空白がなくても折り返されます。

```rust
fn take(&mut self) {
\tself.left -= 1;

}
```

| Plan | Limit | Note |
|---|--:|---|
| free | 60 | Shared by all keys of one account |
| 企業 | 6000 | |

---
<!-- shown too -->
";

fn render_to_string(source: &str, width: usize) -> String {
    let rows =
        render_markdown(source, width).into_iter().map(|row| row.to_string().trim_end().to_owned());
    rows.collect::<Vec<_>>().join("\n")
}

#[test]
fn renders_every_block_type() {
    insta::assert_snapshot!(render_to_string(SAMPLE, 40));
    assert_eq!(
        render_to_string(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")), 40),
        render_to_string(SAMPLE, 40)
    );
}

#[test]
fn wrapping_never_overflows_or_drops_characters() {
    let letters = |width| {
        let mut letters: Vec<_> =
            render_to_string(SAMPLE, width).chars().filter(|c| c.is_alphabetic()).collect();
        letters.sort_unstable();
        letters
    };
    for width in 0..60 {
        assert_eq!(letters(width), letters(200), "{width}");
        for row in render_markdown(SAMPLE, width) {
            assert!(width < 4 || row.width() <= width, "{width}: {row}");
        }
    }
}

#[test]
fn control_characters_in_entities_are_sanitized() {
    assert_eq!(render_to_string("a&#27;[2J `\x07` &#x202e;", 40), "a�[2J � �");
}

#[test]
fn deep_nesting_limits_indent_width() {
    assert_eq!(render_to_string(&format!("{} deep", ">".repeat(10_000)), 12), "▌ ▌ ▌ deep");
}
