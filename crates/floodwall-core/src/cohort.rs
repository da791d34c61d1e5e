//! What orders requests of one rank, so that the same ones get through every time.

/// A request's place among those of its rank. Under overload, low numbers are served first.
///
/// As text it is the number in three digits, then `s` for a session's and `u` for a request that is
/// under way, such as `042u`. Other letters are ignored, so that later versions can add some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cohort {
    /// The place.
    pub number: u8,
    /// Whether a session gave the number, so that earlier requests may have had it too.
    pub is_session: bool,
    /// Whether an earlier call of the same request has been answered.
    pub is_under_way: bool,
    /// A hash of the session, on the server that has selected it. It is no part of the text.
    pub session: Option<u32>,
}

/// The forms of one cohort, and where each starts and ends.
const ROW: [u8; 16] = *b"000000s000u000su";
const FORMS: [(usize, usize); 4] = [(0, 3), (3, 7), (7, 11), (11, 16)];

impl Cohort {
    /// The text. It allocates nothing.
    pub fn as_str(self) -> &'static str {
        static TEXTS: [[u8; ROW.len()]; 256] = texts();
        let (start, end) = FORMS[usize::from(self.is_session) + 2 * usize::from(self.is_under_way)];
        str::from_utf8(&TEXTS[usize::from(self.number)][start..end]).expect("it is ASCII")
    }

    /// The cohort that `text` stands for, if any.
    pub fn parse(text: &str) -> Option<Self> {
        let (digits, letters) = text.trim().split_at_checked(3)?;
        let is_valid = digits.bytes().all(|byte| byte.is_ascii_digit())
            && letters.bytes().all(|byte| byte.is_ascii_lowercase());
        Some(Self {
            number: digits.parse().ok().filter(|_| is_valid)?,
            is_session: letters.contains('s'),
            is_under_way: letters.contains('u'),
            session: None,
        })
    }
}

const fn texts() -> [[u8; ROW.len()]; 256] {
    let mut rows = [ROW; 256];
    let mut index = 0;
    while index < rows.len() * FORMS.len() {
        let (number, (start, _)) = (index / FORMS.len(), FORMS[index % FORMS.len()]);
        rows[number][start] += (number / 100) as u8;
        rows[number][start + 1] += (number / 10 % 10) as u8;
        rows[number][start + 2] += (number % 10) as u8;
        index += 1;
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cohort_comes_back_from_its_text() {
        for number in 0..=u8::MAX {
            for letters in ["", "s", "u", "su"] {
                let text = format!("{number:03}{letters}");
                let cohort = Cohort::parse(&text).unwrap();
                assert_eq!((cohort.number, cohort.as_str()), (number, &*text));
            }
        }
    }

    #[test]
    fn unknown_letters_are_ignored_and_anything_else_is_no_cohort() {
        assert_eq!(Cohort::parse(" 042xu "), Cohort::parse("042u"));
        for text in ["", "42", "256", "+42", "0420", "042 u", "04é", "042,001"] {
            assert_eq!(Cohort::parse(text), None, "{text}");
        }
    }
}
