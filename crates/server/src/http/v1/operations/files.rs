use std::io::Read;
use std::sync::Arc;

use stockade_api::v1::{Entry, FilePath, Listing, Move, Problem, RealPath, Removal};
use stockade_api::{ErrorCode, ToolResult};
use stockade_toolbox::v1::Files;

use crate::http::v1::call::Call;
use crate::http::v1::shapes::{Download, Json, Query, Upload};

const PIECE_BYTES: usize = 256 << 10;

type Outcome = Result<Json<ToolResult>, Problem>;

fn with_files<T>(
    call: &mut Call,
    user: Option<String>,
    act: impl FnOnce(Files<'_>, &mut Call) -> Result<T, Problem>,
) -> Result<T, Problem> {
    let (session, control) = (call.session()?, Arc::clone(&call.control));
    act(Files { toolbox: &session, user, control: &control }, call)
}

pub(super) fn read(
    call: &mut Call,
    Query(FilePath { path, user }): Query<FilePath>,
) -> Result<Download, Problem> {
    let file = with_files(call, user, |files, _| files.open(path))?;
    loop {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        let read = (&file).take(PIECE_BYTES as u64).read_to_end(&mut piece);
        let length = read.and_then(|length| call.send_bytes(piece).map(|()| length));
        if length.map_err(|error| {
            Problem::new(ErrorCode::FileSystem, format!("The file cannot be read: {error}."))
        })? < PIECE_BYTES
        {
            return Ok(Download);
        }
    }
}

pub(super) fn write(call: &mut Call, Upload(FilePath { path, user }): Upload<FilePath>) -> Outcome {
    with_files(call, user, |files, call| {
        files.write(path, std::iter::from_fn(|| call.incoming.as_mut()?.next_piece().transpose()))
    })
    .map(Json)
}

pub(super) fn remove(call: &mut Call, Query(Removal { path, recursive, user }): Query<Removal>) -> Outcome {
    with_files(call, user, |files, _| files.remove(path, recursive)).map(Json)
}

pub(super) fn stat(
    call: &mut Call,
    Query(FilePath { path, user }): Query<FilePath>,
) -> Result<Json<Entry>, Problem> {
    with_files(call, user, |files, _| files.stat(path)).map(Json)
}

pub(super) fn resolve(
    call: &mut Call,
    Query(FilePath { path, user }): Query<FilePath>,
) -> Result<Json<RealPath>, Problem> {
    with_files(call, user, |files, _| files.resolve(path)).map(|path| Json(RealPath { path }))
}

pub(super) fn list(
    call: &mut Call,
    Query(FilePath { path, user }): Query<FilePath>,
) -> Result<Json<Listing>, Problem> {
    with_files(call, user, |files, _| files.list(path)).map(|entries| Json(Listing { entries }))
}

pub(super) fn make_folder(call: &mut Call, Query(FilePath { path, user }): Query<FilePath>) -> Outcome {
    with_files(call, user, |files, _| files.make_folder(path)).map(Json)
}

pub(super) fn rename(call: &mut Call, Json(Move { from, to, user }): Json<Move>) -> Outcome {
    with_files(call, user, |files, _| files.rename(from, to)).map(Json)
}
