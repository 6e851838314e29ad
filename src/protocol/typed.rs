//! Requests whose type determines the type of their response. The policy table declares them.

use super::{ChangedFile, DaemonStatus, Reply, Request, SavedWorkView, TaskView, TrustReview};
use crate::task::RecordedEvent;

pub trait TypedRequest {
    type Response: FromReply;

    fn into_request(self) -> Request;
}

pub trait FromReply: Sized {
    /// Returns `None` if `reply` has another type.
    fn from_reply(reply: Reply) -> Option<Self>;
}

pub struct EncodedPatch {
    pub base64: String,
    pub omitted_paths: Vec<String>,
}

/// The response of a request for which only success matters.
impl FromReply for () {
    fn from_reply(_: Reply) -> Option<Self> {
        Some(())
    }
}

/// The response of a request that may end with `Reply::Done` instead of a value.
impl<T: FromReply> FromReply for Option<T> {
    fn from_reply(reply: Reply) -> Option<Self> {
        match reply {
            Reply::Done(_) => Some(None),
            reply => T::from_reply(reply).map(Some),
        }
    }
}

macro_rules! impl_from_reply {
    ($($response:ty: $pattern:pat => $value:expr,)*) => {$(
        impl FromReply for $response {
            fn from_reply(reply: Reply) -> Option<Self> {
                match reply {
                    $pattern => Some($value),
                    _ => None,
                }
            }
        }
    )*};
}

impl_from_reply! {
    String: Reply::Done(text) | Reply::Text(text) => text,
    TaskView: Reply::Task(task) => *task,
    Vec<TaskView>: Reply::Tasks(tasks) => tasks,
    Vec<RecordedEvent>: Reply::Events(events) => events,
    TrustReview: Reply::Trust(review) => review,
    EncodedPatch: Reply::Patch { base64, omitted_paths } => Self { base64, omitted_paths },
    Vec<ChangedFile>: Reply::Files(files) => files,
    Vec<SavedWorkView>: Reply::SavedWork(saved_work) => saved_work,
    DaemonStatus: Reply::Status(status) => status,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reply_of_another_type_is_rejected() {
        assert_eq!(Vec::<ChangedFile>::from_reply(Reply::Files(Vec::new())), Some(Vec::new()));
        assert_eq!(Vec::<ChangedFile>::from_reply(Reply::Tasks(Vec::new())), None);
    }

    #[test]
    fn optional_response_is_empty_only_for_done() {
        let convert = Option::<String>::from_reply;
        assert_eq!(convert(Reply::Done("message".into())), Some(None));
        assert_eq!(convert(Reply::Text("allow".into())), Some(Some("allow".into())));
        assert_eq!(convert(Reply::Tasks(Vec::new())), None);
    }
}
