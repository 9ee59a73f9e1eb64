"""The actions of the audit log."""

OPINION_GIVEN = "opinion.give"
OPINION_READ = "opinion.read"
OPINION_REPEATED = "opinion.repeat"
OPINION_REPLAYED = "opinion.replay"
OPINION_REPORTED = "opinion.report"
OPINION_QUESTIONED = "opinion.question"
OPINION_LISTED = "opinion.list"
OPINION_CARDED = "opinion.card"
OPINION_JUDGED = "opinion.feedback"
OPINION_ERASED = "opinion.erase"

CASE_INSPECTED = "case.inspect"
CASE_FETCHED = "case.fetch"
CASE_EXPORTED = "case.export"

CALL_REFUSED = "call.refuse"
CALL_DENIED = "call.deny"
CALL_UNAUTHENTICATED = "call.unauthenticated"

MODEL_REGISTERED = "model.register"
MODEL_REJECTED = "model.reject"
MODEL_APPROVED = "model.approve"
MODEL_SHADOWED = "model.shadow"
MODEL_UNSHADOWED = "model.unshadow"
MODEL_PROMOTED = "model.promote"
MODEL_ROLLED_BACK = "model.rollback"
MODEL_RETIRED = "model.retire"
MODEL_RECALLED = "model.recall"
MODEL_FLAGGED = "model.flag"
PRODUCTION_BEGUN = "site.production"

SHADOW_COMPARED = "shadow.compare"
AUDIT_SEARCHED = "audit.search"
BACKUP_MADE = "backup.create"
BACKUP_RESTORED = "backup.restore"

ALL = tuple(value for name, value in dict(globals()).items() if name.isupper())
