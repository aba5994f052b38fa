//! The operator's name, logo and colour, under which tenants see the portal.

use std::{path::Path, str::FromStr};

use axum::body::Bytes;
use kontingent_domain::Text;

const MAX_LOGO_BYTES: u64 = 1024 * 1024;
/// Gives a contrast of over 3 to 1 with the backgrounds of dark mode.
const MIN_LUMINANCE_ON_DARK: f64 = 0.2;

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
    /// CSS that makes this the accent colour. On a dark page it is lightened until it stands out.
    pub(crate) fn css(self) -> String {
        let shades = (0..=20).map(|step| self.mixed_with_white(f64::from(step) / 20.0));
        let on_dark = shades.into_iter().find(|shade| shade.luminance() >= MIN_LUMINANCE_ON_DARK);
        let both = [self, on_dark.unwrap_or(self)];
        let [light, dark] = both.map(|colour| format!("#{:06x}", colour.0));
        let [on_light, on_dark] = both.map(Self::text_colour);
        format!(
            ":root {{ --accent: light-dark({light}, {dark}); --on-accent: light-dark({on_light}, {on_dark}); }}"
        )
    }

    fn mixed_with_white(self, share: f64) -> Self {
        let mixed = |part: u8| part + (f64::from(255 - part) * share) as u8;
        Self(u32::from_be_bytes(self.0.to_be_bytes().map(mixed)) & 0xff_ffff)
    }

    /// Black or white, whichever has more contrast on it.
    fn text_colour(self) -> &'static str {
        if self.luminance() > 0.179 { "#000" } else { "#fff" }
    }

    /// As WCAG defines it.
    fn luminance(self) -> f64 {
        let [_, red, green, blue] =
            self.0.to_be_bytes().map(|part| ((f64::from(part) / 255.0 + 0.055) / 1.055).powf(2.4));
        0.2126 * red + 0.7152 * green + 0.0722 * blue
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
