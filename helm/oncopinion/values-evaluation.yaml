# Needs no database, bucket, certificate or identity provider. Add image.repository.
evaluation:
  enabled: true

settings:
  drain_seconds: 0  # There is no other replica to take over.
