# Describes the server in tests/servers/forge.py.
openapi: 3.0.3
info: {title: Forge, version: 2024-06-20}
servers:
  - url: https://{region}.forge.example/api
    variables: {region: {default: eu}}
security:
  - token: []
components:
  securitySchemes:
    password: {type: http, scheme: basic}
    token: {type: http, scheme: bearer, description: Make one under “Tokens”.}
    partner: {type: apiKey, in: header, name: X-Partner-Key}
  parameters:
    repo: {name: repo, in: path, required: true, schema: {type: string}}
  schemas:
    Text:
      required: [title]
      properties:
        title: {type: string, maxLength: 200}
        body: {type: string, nullable: true}
    Issue:
      allOf:
        - $ref: "#/components/schemas/Text"
        - required: [id]
          properties:
            id: {type: integer, readOnly: true}
            weight: {type: number, minimum: 0.5, exclusiveMinimum: true}
            country: {type: string, enum: [NO, SE]}
            parent: {$ref: "#/components/schemas/Issue"}
paths:
  /repos/{repo}/issues:
    parameters:
      - $ref: "#/components/parameters/repo"
    get:
      operationId: listIssues
      summary: List a repository's issues
      parameters:
        - {name: state, in: query, schema: {type: string, enum: [open, all]}}
        - {name: labels, in: query, explode: false, schema: {type: array, items: {type: string}}}
      responses:
        200:
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Issue"}}
    post:
      operationId: issues/create
      summary: Create an issue. Watchers are told.
      parameters:
        - {name: notify, in: query, schema: {type: boolean}}
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Issue"}
  /charges:
    post:
      summary: Charge a <b>customer</b>
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              properties:
                customer: {type: string}
                amount: {type: integer}
                currency: {type: string}
  /avatars:
    put:
      summary: Upload a picture
      requestBody:
        content:
          image/png: {}
