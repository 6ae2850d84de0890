//! Everything that depends on which API a provider speaks.
//!
//! No match here has a wildcard, so a new [`ProviderApi`] fails to compile at each place that it must fill.

use super::reply::{EventKind, ParseError, ReplyBuilder};
use super::{Instructions, Protocol, Rendered, Shape, Target, chat, messages, opaque, responses};
use crate::Message;
use crate::provider::{Profile, ProviderApi};

impl ProviderApi {
    /// The path of its endpoint, after the provider's prefix.
    pub fn path(self) -> &'static str {
        self.protocol().path()
    }

    /// The client protocol that it is the same as.
    pub fn protocol(self) -> Protocol {
        match self {
            Self::Chat => Protocol::Chat,
            Self::Messages => Protocol::Messages,
            Self::Responses => Protocol::Responses,
        }
    }

    /// The headers that it requires on every request, beside the key. Names are in lower case.
    pub fn headers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Chat | Self::Responses => &[],
            // The later version refuses every sampling setting.
            Self::Messages => &[("anthropic-version", "2023-06-01")],
        }
    }

    /// Whether it refuses a request that has no output limit.
    pub fn needs_output_limit(self) -> bool {
        match self {
            Self::Chat | Self::Responses => false,
            Self::Messages => true,
        }
    }

    /// The client protocols that every provider with this API takes untranslated.
    fn protocols(self) -> &'static [Protocol] {
        match self {
            Self::Chat => &[Protocol::Chat, Protocol::Embeddings],
            Self::Messages => &[Protocol::Messages],
            Self::Responses => &[Protocol::Responses],
        }
    }

    pub(super) fn render(
        self,
        target: &Target,
        instructions: &Instructions,
        history: &[&Message],
        shape: Shape,
    ) -> Rendered {
        match self {
            Self::Chat => chat::render(target, instructions, history, shape),
            Self::Messages => messages::render(target, instructions, history, shape),
            Self::Responses => responses::render(target, instructions, history, shape),
        }
    }
}

impl Profile {
    /// Whether this provider takes a client's request in `protocol` untranslated.
    pub fn serves(&self, protocol: Protocol) -> bool {
        self.api.protocols().contains(&protocol)
            || (matches!(protocol, Protocol::Responses | Protocol::Compaction) && self.has_responses)
    }
}

/// The format of one request to a provider, and so of its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireFormat {
    /// Remand wrote the request, in the provider's API.
    Api(ProviderApi),
    /// The gateway passes on a client's request, in the client's protocol.
    Relayed(Protocol),
}

impl WireFormat {
    /// The protocol that the request is in, whoever wrote it.
    pub fn protocol(self) -> Protocol {
        match self {
            Self::Api(api) => api.protocol(),
            Self::Relayed(protocol) => protocol,
        }
    }
}

impl From<ProviderApi> for WireFormat {
    fn from(api: ProviderApi) -> Self {
        Self::Api(api)
    }
}

impl From<Protocol> for WireFormat {
    fn from(protocol: Protocol) -> Self {
        Self::Relayed(protocol)
    }
}

/// The parser of one reply.
#[derive(Debug)]
pub(super) enum Parser {
    Chat(chat::Parser),
    Messages(messages::Parser),
    Responses(responses::Parser),
    Opaque,
}

impl Parser {
    pub(super) fn new(format: WireFormat) -> Self {
        match format.protocol() {
            Protocol::Chat => Self::Chat(chat::Parser::default()),
            Protocol::Messages => Self::Messages(messages::Parser::default()),
            Protocol::Responses => Self::Responses(responses::Parser::new(matches!(format, WireFormat::Relayed(_)))),
            Protocol::Embeddings | Protocol::Compaction => Self::Opaque,
        }
    }

    /// Reads a body that is not a stream.
    pub(super) fn whole(&mut self, body: &[u8], builder: &mut ReplyBuilder) -> Result<(), ParseError> {
        match self {
            Self::Chat(parser) => parser.whole(body, builder),
            Self::Messages(parser) => parser.whole(body, builder),
            Self::Responses(parser) => parser.whole(body, builder),
            Self::Opaque => opaque::whole(body, builder),
        }
    }

    /// Reads the data of one stream event.
    pub(super) fn event(&mut self, data: &[u8], builder: &mut ReplyBuilder) -> Result<EventKind, ParseError> {
        match self {
            Self::Chat(parser) => parser.event(data, builder),
            Self::Messages(parser) => parser.event(data, builder),
            Self::Responses(parser) => parser.event(data, builder),
            Self::Opaque => Err(ParseError::Malformed),
        }
    }

    /// Whether a client would misread the stream as it came.
    pub(super) fn needs_rewriting(&self) -> bool {
        matches!(self, Self::Chat(parser) if parser.is_misnumbered())
    }

    /// Adds whatever the parser still holds when the body ends.
    pub(super) fn close(&mut self, builder: &mut ReplyBuilder) {
        match self {
            Self::Messages(parser) => parser.close(builder),
            Self::Chat(_) | Self::Responses(_) | Self::Opaque => {}
        }
    }
}
