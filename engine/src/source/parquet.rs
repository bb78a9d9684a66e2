pub(super) fn open(_: &super::Source, _: &[&super::files::File]) -> crate::Result<super::table::Opened> {
    Err(crate::Error::setting("this build cannot read Parquet"))
}
