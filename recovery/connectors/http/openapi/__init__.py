"""Makes named actions of an OpenAPI or Swagger document. Nothing that a document refers to is ever fetched."""
