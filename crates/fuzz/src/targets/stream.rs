//! The events of a model's stream, one on each line, in each API's format.

use serde_json::Value;
use stockade_flow::Api;
use stockade_flow::parsers::read_stream;

use crate::input::{numbers, seed};

pub fn check(input: &[u8]) {
    let ([api], lines) = numbers(input);
    let api = [Api::Anthropic, Api::OpenAi, Api::OpenAiResponses][api % 3];
    let events: Vec<Value> = lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice).collect();
    match read_stream(api, &events) {
        Ok((said, usage, dollars)) => {
            assert!(said.len() <= lines.len());
            // A count that is absurd must not come out as free.
            let counts = [usage.input_tokens, usage.output_tokens, usage.cache_write_tokens];
            assert!(
                counts.iter().all(|&tokens| dollars >= (tokens.min(1 << 30) as f64) * 2.9e-6),
                "{usage:?}"
            );
        }
        Err(cause) => assert!(cause.chars().count() <= 1500, "{cause}"),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let anthropic = r#"{"type":"message_start","message":{"usage":{"input_tokens":18446744073709551615}}}
        {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}
        {"type":"content_block_delta","index":0,"delta":{"thinking":"a","signature":"s"}}
        {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"i","name":"n","input":{}}}
        {"type":"content_block_delta","index":1,"delta":{"partial_json":"{}"}}
        {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":5}}"#;
    let chat = r#"{"choices":[{"delta":{"content":[{"type":"text","text":"a"}],"reasoning_details":[{"text":"r"}]}}]}
        {"choices":[{"delta":{"tool_calls":[{"index":18446744073709551615,"id":"i","function":{"name":"n"}}]}}]}
        {"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"total_tokens":12,"reasoning_tokens":7}}"#;
    let responses = r#"{"type":"response.output_text.delta","delta":"a"}
        {"type":"response.output_item.done","item":{"type":"message","id":"m","content":[{"text":"ab"}]}}
        {"type":"response.completed","response":{"output":[{"id":"m"}],"usage":{"input_tokens":3,"output_tokens":1}}}"#;
    let error = r#"{"type":"error","error":{"code":429,"message":"rate_limit"}}"#;
    let all = [anthropic, chat, responses, error].into_iter().zip(0..);
    all.map(|(events, api)| seed(&[api], &[events.as_bytes()])).collect()
}
