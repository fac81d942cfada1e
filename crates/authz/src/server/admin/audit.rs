//! The routes below `/audit`.

use serde_json::value::RawValue;
use toolgate_admin::{
    EntryList, EntryQuery, ExportQuery, Nothing, PublicKey, Summary, SummaryQuery,
};

use super::sessions::no_session;
use super::{Answer, Context};

pub(super) async fn export(context: Context, query: ExportQuery) -> Answer<Box<RawValue>> {
    let export = context.read(move |reader| {
        Ok(reader.export(&query.session_id)?.map(RawValue::from_string).transpose()?)
    });
    export.await?.ok_or_else(no_session)
}

pub(super) async fn search(context: Context, query: EntryQuery) -> Answer<EntryList> {
    context.read(move |reader| reader.search(&query)).await
}

pub(super) async fn summarize(context: Context, query: SummaryQuery) -> Answer<Summary> {
    context.read(move |reader| reader.summarize(&query.into())).await
}

pub(super) async fn public_key(context: Context, _: Nothing) -> Answer<PublicKey> {
    Ok(PublicKey { public_key: context.service.archive.public_key() })
}
