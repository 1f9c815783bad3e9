//! Keeps passwords out of whatever is shown.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const PATTERN: &str = r#"(?ix)
    # A password, up to the last @ since it may hold others. It may hold spaces where the URL is all of a string.
      (?:^|") [\w+]+ :// [^\s"/:]* : ((?:[^"\\\n]|\\.)*) @
    | :// [^\s"/:]* : ((?:[^\s"\\]|\\.)*) @
    # A token in the place of a user.
    | https?:// ([^\s"/:]+) @
    | [?&;] [\w-]* (?:pass|password|passwd|pwd|secret|token|signature|sig|key|auth|authorization|credential) = ([^\s"&;]+)
"#;

/// `text` with each password that a URL in it holds replaced by as many bytes of `*`, so that spans still fit.
pub fn without_passwords(text: &str) -> Cow<'_, str> {
    static SECRETS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    let Some(secrets) = text.contains("://").then(|| SECRETS.as_ref()).flatten() else { return text.into() };
    secrets.replace_all(text, |found: &Captures| {
        let (whole, mut masked) = (found.get_match(), found[0].to_owned());
        for secret in found.iter().skip(1).flatten() {
            masked
                .replace_range(secret.start() - whole.start()..secret.end() - whole.start(), &"*".repeat(secret.len()));
        }
        masked
    })
}

#[cfg(test)]
mod tests {
    use super::without_passwords;

    #[test]
    fn passwords_are_masked_and_nothing_else() {
        for (text, wanted) in [
            (r#"read "postgres://ann:p@s/s#é@db:5432/x" | head"#, r#"read "postgres://ann:********@db:5432/x" | head"#),
            ("mysql://:abc@h/d?sslmode=disable&password=xy&a=b", "mysql://:***@h/d?sslmode=disable&password=**&a=b"),
            ("https://h/a.tsv?X-Amz-Signature=0f", "https://h/a.tsv?X-Amz-Signature=**"),
            (r#"write "mysql://ann:se cret@h/d""#, r#"write "mysql://ann:*******@h/d""#),
            ("see https://abc@h/a.tsv?key=1&access_key=2&auth=3", "see https://***@h/a.tsv?key=*&access_key=*&auth=*"),
            ("see http://h:8080/a.tsv and ann@example.org", "see http://h:8080/a.tsv and ann@example.org"),
        ] {
            assert_eq!(without_passwords(text), wanted);
        }
    }
}
