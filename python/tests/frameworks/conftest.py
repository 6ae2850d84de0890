"""Turns the frameworks' own use of the network off, before any is imported."""

import os

import pytest

pytest.register_assert_rewrite("cases")

os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)
