//! The chat-completions API. Its servers cache prompts unasked.

use reqwest::Url;
use serde_json::{Value, json};

use super::{Block, Call, Conversation, Failure, Message, Reply, Stop};
use crate::{Model, Usage};

/// The slots of the reply's one text and of its reasoning, which no tool call has as its index.
const TEXT: u64 = u64::MAX;
const REASONING: u64 = TEXT - 1;

pub(super) fn request(model: &Model, url: &Url, conversation: &Conversation, cap: u64) -> Value {
    let system = conversation.system.iter().map(|system| json!({"role": "system", "content": system}));
    let messages: Vec<Value> = system.chain(conversation.messages.iter().flat_map(messages)).collect();
    let mut body = json!({"model": model.name, "stream": true, "stream_options": {"include_usage": true}, "messages": messages});
    // OpenAI's reasoning models reject the older name, and some other servers ignore the newer.
    let takes_newer = model.max_completion_tokens.unwrap_or(url.host_str() == Some("api.openai.com"));
    body[if takes_newer { "max_completion_tokens" } else { "max_tokens" }] = cap.into();
    if !conversation.tools.is_empty() {
        let functions = conversation.tools.iter().map(
            |tool| json!({"name": tool.name, "description": tool.description, "parameters": tool.schema}),
        );
        body["tools"] = functions.map(|function| json!({"type": "function", "function": function})).collect();
    }
    if let Some(effort) = &conversation.effort {
        body["reasoning_effort"] = json!(effort);
    }
    body
}

fn messages(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({"role": "user", "content": text})],
        Message::Assistant(blocks) => {
            let (mut text, mut calls) = (String::new(), Vec::new());
            for block in blocks {
                match block {
                    Block::Text(part) => text += part,
                    // Servers parse the history's arguments, so broken ones cannot go back.
                    Block::Call(call) => calls.push(json!({"id": call.id, "type": "function", "function": {
                        "name": call.name, "arguments": Value::from(call.parsed().unwrap_or_default()).to_string(),
                    }})),
                    Block::Opaque(_) => {}
                }
            }
            let mut message = json!({"role": "assistant", "content": text});
            if !calls.is_empty() {
                message["tool_calls"] = calls.into();
            }
            vec![message]
        }
        Message::Outputs(outputs) => {
            let results = outputs.iter().map(
                |output| json!({"role": "tool", "tool_call_id": output.call_id, "content": output.text}),
            );
            // Only a user's message can hold an image.
            let images = outputs.iter().flat_map(|output| &output.image).map(|image| {
                let url = format!("data:{};base64,{}", image.mime_type, image.data);
                json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})
            });
            results.chain(images).collect()
        }
    }
}

pub(super) fn absorb(reply: &mut Reply, chunk: &Value) -> Result<(), Failure> {
    if !chunk["error"].is_null() {
        return Err(Failure::reported(&chunk["error"], reply));
    }
    let (choice, delta) = (&chunk["choices"][0], &chunk["choices"][0]["delta"]);
    let filled = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
    if let Some(part) = filled(&delta["content"]).or(filled(&delta["refusal"]))
        && let Block::Text(text) = block_at(reply, TEXT, Block::Text(String::new()))
    {
        *text += &part;
    }
    // It is not kept, but it shows that the server has worked.
    if filled(&delta["reasoning_content"]).or(filled(&delta["reasoning"])).is_some() {
        block_at(reply, REASONING, Block::Opaque(Default::default()));
    }
    for (position, part) in delta["tool_calls"].as_array().into_iter().flatten().enumerate() {
        let index = part["index"].as_u64().unwrap_or(position as u64);
        let id = filled(&part["id"]);
        // Some servers give every call the same index, and tell them apart by id.
        let known = reply.slots.get(&index).map(|&slot| &reply.blocks[slot]);
        if matches!((known, &id), (Some(Block::Call(call)), Some(id)) if !call.id.is_empty() && call.id != *id)
        {
            reply.slots.remove(&index);
        }
        if let Block::Call(call) = block_at(reply, index, Block::Call(Call::default())) {
            call.id = id.unwrap_or(std::mem::take(&mut call.id));
            call.name = filled(&part["function"]["name"]).unwrap_or(std::mem::take(&mut call.name));
            call.arguments += &filled(&part["function"]["arguments"]).unwrap_or_default();
        }
    }
    let stop = filled(&choice["finish_reason"]).map(|reason| match &*reason {
        "stop" => Stop::Finished,
        "tool_calls" | "function_call" => Stop::ToCallTools,
        "length" => Stop::CutOff,
        "content_filter" => Stop::Refused,
        _ => Stop::Other(reason),
    });
    reply.stop = filled(&delta["refusal"]).map(|_| Stop::Refused).or(reply.stop.take()).or(stop);

    let counts = &chunk["usage"];
    // No prompt is empty, so a zero stands for a count that the server does not have.
    let prompt = counts["prompt_tokens"].as_u64().filter(|&tokens| tokens > 0);
    if let Some((prompt, completion)) = prompt.zip(counts["completion_tokens"].as_u64()) {
        // Some servers count reasoning only in the total.
        let output_tokens =
            completion.max(counts["total_tokens"].as_u64().unwrap_or(0).saturating_sub(prompt));
        // The prompt's count includes what was cached.
        let [cache_read_tokens, cache_write_tokens] = ["cached_tokens", "cache_write_tokens"]
            .map(|name| counts["prompt_tokens_details"][name].as_u64().unwrap_or(0));
        let input_tokens = prompt.saturating_sub(cache_read_tokens).saturating_sub(cache_write_tokens);
        reply.usage = Some(Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens });
        reply.is_counted = reply.stop.is_some();
    }
    Ok(())
}

fn block_at(reply: &mut Reply, index: u64, new: Block) -> &mut Block {
    let slot = *reply.slots.entry(index).or_insert_with(|| {
        reply.blocks.push(new);
        reply.blocks.len() - 1
    });
    &mut reply.blocks[slot]
}

#[test]
fn usage_is_read_as_servers_really_report_it() {
    let output = |usage: Value| {
        let mut reply = Reply::default();
        absorb(&mut reply, &json!({"usage": usage})).unwrap();
        reply.usage.map(|usage| usage.output_tokens)
    };
    assert_eq!(
        output(json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 5110})),
        Some(5010)
    );
    assert_eq!(output(json!({"prompt_tokens": 0, "completion_tokens": 0})), None);

    let mut reply = Reply::default();
    absorb(&mut reply, &json!({"choices": [{"delta": {"reasoning_content": "Hm"}}]})).unwrap();
    assert!(absorb(&mut reply, &json!({"error": {"type": "server_error"}})).unwrap_err().may_be_billed);
}
