"""Turns the spans that an application sends into records. No text leaves this package."""
