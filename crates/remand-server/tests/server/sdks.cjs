// The official Node SDKs against the gateway whose URL is the first argument.

const assert = require("node:assert/strict");
const { OpenAI } = require("openai");
const { Anthropic } = require("@anthropic-ai/sdk");

const gpt = new OpenAI({ baseURL: `${process.argv[1]}/v1`, apiKey: "any" });
const claude = new Anthropic({ baseURL: process.argv[1], apiKey: "any" });

const ANSWER = "The crew size was 4.";
const CITY = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const remand = { checks: [{ type: "contains", value: "nine" }] };
const said = (content) => [{ role: "user", content }];
const [crew, weather] = [said("State the crew size."), said("The weather in Lisbon?")];

const chat = async (request) => (await gpt.chat.completions.create(request)).choices[0].message;
const chatStream = (request) => gpt.chat.completions.stream(request).finalMessage();
const message = (request) => claude.messages.create({ max_tokens: 100, ...request });
const messageStream = (request) => claude.messages.stream({ max_tokens: 100, ...request }).finalMessage();

async function main() {
  for (const model of ["a/one", "b/two"]) {
    for (const ask of [chat, chatStream]) {
      assert.equal((await ask({ model, messages: crew })).content, ANSWER);
      const tools = [{ type: "function", function: { name: "weather", parameters: CITY } }];
      const { tool_calls } = await ask({ model, messages: weather, tools });
      assert.deepEqual(JSON.parse(tool_calls[0].function.arguments), { city: "Lisbon" });
      const result = { role: "tool", tool_call_id: tool_calls[0].id, content: "22 degrees" };
      const messages = [...weather, { role: "assistant", tool_calls }, result];
      assert.equal((await ask({ model, messages, tools })).content, "It is sunny.");
      await assert.rejects(ask({ model, messages: said("Break.") }), OpenAI.APIError);
      await assert.rejects(ask({ model, messages: crew, remand }), OpenAI.UnprocessableEntityError);
    }

    for (const ask of [message, messageStream]) {
      assert.equal((await ask({ model, messages: crew })).content[0].text, ANSWER);
      const tools = [{ name: "weather", input_schema: CITY }];
      const { content } = await ask({ model, messages: weather, tools });
      assert.deepEqual(content.at(-1).input, { city: "Lisbon" });
      const result = said([{ type: "tool_result", tool_use_id: content.at(-1).id, content: "22 degrees" }]);
      const messages = [...weather, { role: "assistant", content }, ...result];
      assert.equal((await ask({ model, messages, tools })).content[0].text, "It is sunny.");
      await assert.rejects(ask({ model, messages: said("Break.") }), Anthropic.APIError);
      await assert.rejects(ask({ model, messages: crew, remand }), Anthropic.UnprocessableEntityError);
    }
  }

  const input = "State the crew size.";
  assert.equal((await gpt.responses.create({ model: "a/one", input })).output_text, ANSWER);
  const fallback = await gpt.responses.stream({ model: "safe", input, remand }).finalResponse();
  assert.equal(fallback.output[0].content[0].text, "Ask a person.");
  await assert.rejects(chat({ model: "c/spent", messages: crew }), OpenAI.RateLimitError);
  await assert.rejects(message({ model: "c/spent", messages: crew }), Anthropic.RateLimitError);
}

main();
