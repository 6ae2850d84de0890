// Vercel's AI SDK against the gateway whose URL is the first argument.

const assert = require("node:assert/strict");
const { generateText, stepCountIs, streamText, tool } = require("ai");
const { createAnthropic } = require("@ai-sdk/anthropic");
const { createOpenAI } = require("@ai-sdk/openai");
const { z } = require("zod");

const settings = { baseURL: `${process.argv[1]}/v1`, apiKey: "any" };
const [openai, anthropic] = [createOpenAI(settings), createAnthropic(settings)];

const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: async () => "22 degrees" });
const checked = (value) => ({ "x-remand": JSON.stringify({ checks: [{ type: "contains", value }] }) });

async function main() {
  for (const model of ["a/one", "b/two"].flatMap((name) => [openai(name), openai.chat(name), anthropic(name)])) {
    const crew = { model, prompt: "State the crew size.", maxOutputTokens: 100 };
    for (const ask of [generateText, streamText]) {
      assert.equal(await (await ask({ ...crew, headers: checked("4") })).text, "The crew size was 4.");
      const agent = { ...crew, prompt: "The weather in Lisbon?", tools: { weather }, stopWhen: stepCountIs(3) };
      assert.equal(await (await ask(agent)).text, "It is sunny.");
    }
    await assert.rejects(generateText({ ...crew, headers: checked("nine") }), { statusCode: 422 });
  }
  for (const model of [openai("c/spent"), anthropic("c/spent")]) {
    await assert.rejects(generateText({ model, prompt: "Go.", maxRetries: 0 }), { statusCode: 429 });
  }
}

main();
