"""The HTTP gateway: routes, schemas and guards, thin over `services`."""
