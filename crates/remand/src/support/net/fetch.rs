//! One request whose reply is small enough to read whole.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};

use super::Client;
use crate::support::error::with_causes;

impl Client {
    /// The reply, of any status and at most `max_bytes`, or why there is none.
    pub(crate) async fn fetch(&self, mut request: Request<Bytes>, max_bytes: usize) -> Result<Response<Bytes>, String> {
        let cause = |error: &(dyn std::error::Error + 'static)| match error.is::<LengthLimitError>() {
            true => format!("the reply is larger than {} MiB; check the address", max_bytes >> 20),
            false => with_causes(error.source().unwrap_or(error)),
        };
        let proxy_header = self.proxy_header(request.uri());
        request.headers_mut().extend(proxy_header);
        let (head, body) = self.send(request.map(Full::new)).await.map_err(|error| cause(&error))?.into_parts();
        let body = Limited::new(body, max_bytes).collect().await.map_err(|error| cause(&*error))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}
