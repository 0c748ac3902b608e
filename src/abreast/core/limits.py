"""Size and count limits. Input that exceeds a limit is rejected early."""

MEGABYTE = 1024 * 1024

CHATS_PER_SESSION = 16
PROMPT_BYTES = 4 * MEGABYTE
PROMPT_TOO_LARGE_MESSAGE = f"A prompt may hold {PROMPT_BYTES // MEGABYTE} MB."
ATTACHMENT_BYTES = 20 * MEGABYTE
ATTACHMENTS_PER_PROMPT = 10
ANSWER_CHARACTERS = 2_000_000
LIBRARY_FILE_BYTES = 200 * MEGABYTE
LIBRARY_FILE_ROWS = 1_000_000
UPLOADS_PER_USER = 16
TABLE_COLUMNS = 1000
TOOL_RESULT_CHARACTERS = 50_000
TOOL_CALLS_PER_STEP = 64
RANKING_ENTRIES = 1000
JSON_DEPTH = 64
# A parsed value can use 100 times the memory of its source text, such as `[],`.
JSON_VALUES = 100_000
SCHEMA_NODES = 1000
EXPERIMENT_ROWS = 100_000
CHECKS_PER_EXPERIMENT = 16
REPEATS_PER_CASE = 100
REVIEWERS_PER_EXPERIMENT = 200
SKIPPED_QUEUE_ITEMS = 1000
LINK_DAYS = 365
SHARE_BYTES = 32 * MEGABYTE
SHARES_PER_USER = 500
SHARE_PREVIEWS_PER_USER = 8
GUEST_REQUESTS_PER_MINUTE = 1200
# JSON escaping can expand one character of a 10,000-character note to 12 bytes.
GUEST_REQUEST_BYTES = MEGABYTE // 8
GATED_TAGS = 100
VALUES_PER_CHECK = 1000
EXPECTED_TOOL_CALLS = 256
SIMILARITY_BYTES = 200_000
METADATA_BYTES = MEGABYTE
TOOL_CALLS_PER_UPLOAD = 1000
ERROR_CHARACTERS = 10_000
VERSION_CHARACTERS = 150
TASKS_PER_REQUEST = 256
ENDPOINT_REPLY_BYTES = 32 * MEGABYTE
CALL_TIMEOUT_SECONDS = 86_400
TURNS_PER_CASE = 50
# Each case of a set that is made from a session stores all of its earlier turns.
SESSION_SET_PROMPTS = 200
CHOICES_PER_CASE = 26
MESSAGES_PER_CASE = 2000
TOOLS_PER_CASE = 512
CHECKS_PER_CASE = 64
# A trial of another rubric or judge takes a fixed random subset of more labelled answers.
JUDGE_TRIAL_ANSWERS = 200
# With `each_turn`, a conversation is stored once for each of its assistant messages.
STORED_SET_BYTES = 1024 * MEGABYTE
TEMPLATE_VARIABLES = 10_000
# An import is buffered on disk, and only one record at a time is held in memory.
IMPORT_BYTES = 64 * 1024 * MEGABYTE
IMPORT_RECORD_BYTES = 128 * MEGABYTE
# JSON escaping can expand one byte of a prompt to six bytes.
REQUEST_BYTES = 6 * PROMPT_BYTES + MEGABYTE
TABLE_ROW_CHARACTERS = REQUEST_BYTES
# These also apply to each file that an experiment file names, other than its prompt set.
EXPERIMENT_FILE_BYTES = 32 * MEGABYTE
EXPERIMENT_FILE_VALUES = 5_000_000
# An exported experiment file names a larger set by its id.
INLINE_SET_ROWS = 5000
INLINE_SET_BYTES = 8 * MEGABYTE
# The HTML report truncates past these, and says so. The cases are counted for each kind of change.
REPORT_CASES = 20
REPORT_TEXT_LENGTH = 3000
REPORT_SETUP_LENGTH = 12_000
