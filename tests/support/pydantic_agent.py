"""A real Pydantic AI agent that sends its spans: pydantic_agent.py MODEL_URL COLLECTOR_URL content|no-content"""

import asyncio
import sys

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

model_url, collector_url, content = sys.argv[1:]
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{collector_url}/v1/traces")))
Agent.instrument_all(InstrumentationSettings(tracer_provider=provider, include_content=content == "content"))
agent = Agent(OpenAIChatModel("glm-5.2", provider=OpenAIProvider(f"{model_url}/v1", "none")), name="booker")


@agent.tool_plain
def book() -> str:
    return "Booked."


async def main():
    async with agent.run_stream("Book a train.") as result:
        await result.get_output()


asyncio.run(main())
provider.shutdown()
