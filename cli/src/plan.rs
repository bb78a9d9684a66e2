use crate::args::{Memory, Plan};
pub struct Settings(brimful::Builder);
impl Settings {
    pub fn builder(self) -> brimful::Builder {
        self.0
    }
}
pub fn settings(m: &Memory) -> brimful::Result<Settings> {
    let mut b = brimful::Context::builder();
    if let Some(x) = &m.memory {
        b = b.memory(x)
    }
    if let Some(x) = m.slots {
        b = b.slots(x)
    }
    Ok(Settings(b))
}
pub fn plan(_: &Plan) -> brimful::Result<String> {
    Ok(String::new())
}
