//! A proxy that only passes bytes on, on the gateway's own libraries: `bare-proxy PORT PROVIDER_PORT`.
//!
//! It shows how much of the gateway's time no code of Remand's could save.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let port = |at| Ok::<u16, anyhow::Error>(std::env::args().nth(at).context("give two ports")?.parse()?);
    let (listener, provider) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port(1)?)).await?, port(2)?);
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let service = service_fn(move |request: Request<Incoming>| {
        let client = client.clone();
        async move {
            let (mut head, body) = request.into_parts();
            head.uri = format!("http://127.0.0.1:{provider}{}", head.uri).parse()?;
            let body = Full::new(body.collect().await?.to_bytes());
            anyhow::Ok(client.request(Request::from_parts(head, body)).await?)
        }
    });
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
    }
}
