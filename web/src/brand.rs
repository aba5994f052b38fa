//! The operator's name, logo and colour, under which tenants see the portal.

use std::{path::Path, str::FromStr};

use axum::body::Bytes;
use kontingent_domain::Text;

const MAX_LOGO_BYTES: u64 = 1024 * 1024;

pub struct Brand {
    pub name: Text,
    pub colour: Option<Colour>,
    pub logo: Option<Logo>,
}

#[derive(Clone, Copy)]
pub struct Colour(u32);

#[derive(Clone)]
pub struct Logo {
    pub(crate) content_type: &'static str,
    pub(crate) content: Bytes,
}

impl FromStr for Colour {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim_start_matches('#');
        let is_hex = digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        u32::from_str_radix(digits, 16)
            .ok()
            .filter(|_| is_hex)
            .map(Self)
            .ok_or("write six hexadecimal digits, as in #0f766e")
    }
}

impl Colour {
    /// CSS that makes this the accent colour.
    pub(crate) fn css(self) -> String {
        let text = if self.is_light() { "#000" } else { "#fff" };
        format!(":root {{ --accent: #{:06x}; --on-accent: {text}; }}", self.0)
    }

    /// Whether black text has more contrast on it than white, by WCAG's luminance.
    fn is_light(self) -> bool {
        let [_, red, green, blue] =
            self.0.to_be_bytes().map(|part| ((f64::from(part) / 255.0 + 0.055) / 1.055).powf(2.4));
        0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179
    }
}

impl FromStr for Logo {
    type Err = String;

    fn from_str(file: &str) -> Result<Self, String> {
        let extension = Path::new(file).extension().unwrap_or_default().to_ascii_lowercase();
        let types = [
            ("svg", "image/svg+xml"),
            ("png", "image/png"),
            ("jpg", "image/jpeg"),
            ("jpeg", "image/jpeg"),
            ("webp", "image/webp"),
        ];
        let (_, content_type) = types
            .into_iter()
            .find(|(known, _)| extension == *known)
            .ok_or("name a .svg, .png, .jpg or .webp file")?;
        if std::fs::metadata(file).is_ok_and(|file| file.len() > MAX_LOGO_BYTES) {
            return Err("a logo has at most 1 MiB".into());
        }
        Ok(Self {
            content_type,
            content: std::fs::read(file).map_err(|error| error.to_string())?.into(),
        })
    }
}
