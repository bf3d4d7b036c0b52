package vocabulary

var english = language{
	// Limits.
	"limit": "limit|cap|ceiling|maximum|max|boundary",
	"quota": "quota|allowance|allotment|allocation|usage limit|usage cap|free usage|free tier|free trial|plan limit|key limit|key s limit|" +
		"session limit|hour limit|plan s usage|free requests|free messages|free credits|included usage",
	"consumable": "searches|generations|messages|minutes|characters|requests|calls|runs|lookups|queries|points|uses|tokens|questions|tries|usage",
	"exceeded": "exceed|reach|hit|exhaust|used up|used all|over|gone past|ran past|ran out|run out|out of|depleted|surpassed|spent|fully consumed|been consumed|" +
		"breached",
	"usedUp": "you have used|you ve used|used all|used up",
	"money":  "credit|balance|funds|wallet|prepaid|compute units|buying power",
	"budget": "budget|spend limit|spending limit|spend cap|spending cap|credit limit|cost limit|cost cap|billing limit|hard limit|cost ceiling|" +
		"spend ceiling|cost threshold|spending threshold|max cost|maximum cost|spend boundary|spend threshold|cost boundary",
	"lacking": "insufficient|not sufficient|too low|not enough|have enough|exhausted|depleted|run out|ran out|out of|no remaining|no more|" +
		"requires more|used all|used up|negative|is zero|none left|too little|below the minimum|exhaustion|no available",
	"pay": "payment required|top up|recharge|add credits|add funds|buy credits|purchase credits|more credits|in arrears|overdue|past due|unpaid|" +
		"payment method is required|payment failed|payment is required|outstanding invoice|outstanding balance|enable billing|billing must be enabled|" +
		"requires billing|billing to be enabled|set up billing|purchase more|buy more|refill|billing issue|check your billing|check your balance",
	"upgrade": "upgrade your plan|upgrade your subscription|upgrade your account|upgrade to continue|upgrade to a paid|upgrade to pro|" +
		"upgrade plan|upgrade for more|paid plan|higher plan|subscribe to continue|renew your subscription|upgrade to premium|upgrade for unlimited|" +
		"upgrade to a higher",
	"longPeriod": "per day|a day|daily|today|weekly|monthly|hourly|per hour|per month|per week|a month|this month|this week|calls month|" +
		"requests day|per 86400s|per 86400|billing period|billing cycle|tomorrow|24 hours|24h|next month|per year|for the day|for the month|one day|" +
		"each day|every day|this period",
	"shortPeriod": "per minute|per min|per second|per sec|a minute|TPM|RPM|RPS|calls minute|requests minute|requests min|req min|QPS|QPM|" +
		"concurrent|concurrency|simultaneous|parallel requests|token bucket|per base model|burst|every minute|every second|each minute|" +
		"within a minute|in a short time|in a short period|short amount of time|per 10s|per 60s|last minute|one minute|requests second|requests sec|" +
		"req s|req sec|secondly|minutely",
	"rateLimit": "rate limit|ratelimit|rate limiter|throttle|rate exceeded|request rate|call rate|frequency limit|slow down|flood control|" +
		"flood wait|being limited|provisioned throughput|throughput exceeded|request rate is large|rate limitation|speed limit|spike arrest|" +
		"backpressure|back pressure|cooling down|in cooldown|cool down period|abuse detection|currently limited|temporarily limited|" +
		"is limiting requests|are limiting requests|temporarily limiting|SlowDown|by flood|429 limited|flood limit|flood protection",
	"tooMany": "too many",
	"tooFast": "too fast|too quickly|too frequent|too frequently|too often|too rapidly|too rapid",
	"token":   "token",
	"context": "context length|context window|context size|context limit|model length|max_model_len|prompt length|sequence length|n_ctx|" +
		"working memory",
	"tooLong":   "too long|too lengthy",
	"tooLarge":  "too large|too big|oversized|too heavy",
	"notFit":    "not fit|doesn t fit|won t fit|no longer fits|out of room",
	"truncated": "truncated|cut off|cut short|incomplete|stopped short",
	"stopped":   "stopped|halted|ended|aborted",
	"step": "iteration|turn|step|round|loop|hop|handoff|tool call|tool use|tool execution|tool invocation|function call|llm call|model call|" +
		"auto invoke attempts|auto replies|tool round|tool iteration|reasoning step",
	"runTime": "execution time|run time|running time|wall clock|wall time|time limit|time budget|duration|allotted time|time allowed|allowed time|" +
		"working time",

	// Who and what.
	"task":     "task|agent|run|execution|workflow|job|crew|flow|overall",
	"request":  "request|call|query",
	"service":  "service|server|backend|upstream|provider|api|endpoint|system|engine|gateway|site|database|cluster|proxy|origin",
	"database": "database",
	"upstream": "upstream",
	"provider": "provider|upstream|openai|anthropic|claude|gemini|azure|bedrock|vertex|groq|mistral|cohere|ollama|openrouter|deepseek|litellm|" +
		"github|slack|AI_APICallError|APIError|APIStatusError|xai|grok|fireworks|cerebras|perplexity|huggingface|hugging face|replicate|dashscope|" +
		"moonshot|vllm|stripe|notion|jira|tavily|firecrawl|elevenlabs|pinecone|together ai|deepinfra|sambanova|nvidia|databricks|watsonx|zhipu|" +
		"minimax|qwen|gigachat|yandex",
	"model":   "model|deployment|llm",
	"ai":      "model|llm|ai|assistant",
	"account": "account|organization|workspace|user id|your project|your ip|user is|user has|tenant",
	"person":  "user|operator|reviewer|human|approver|owner|admin",
	"tool":    "tool|command",
	"skill":   "skill",
	"key": "api key|apikey|access token|security token|credential|subscription key|auth token|authentication token|oauth token|" +
		"bearer token|refresh token|access key|secret key|jwt",
	"setup":   "misconfigured|configuration problem|configuration error|configuration issue|not configured|no key",
	"content": "content|prompt|response|reply|candidate|output|input|completion|generation",
	"answer":  "response|output|answer|reply|completion|generation",
	"input":   "message|query|prompt|question|user input|input|text|conversation|goal",
	"field":   "parameter|param|argument|field",
	"media": "file|filetype|image|pdf|document|attachment|audio|video|upload|media|mime|extension type|base64|photo|picture|spreadsheet|" +
		"screenshot|audio recording|voice recording",
	"region": "user location|country|territory|your region|your location|your area",
	"status": "status|status code of|code|http|http 1.1|error|exception|returned|responded|responded with|answered|response|failed with|request failed|call failed|got|" +
		"received",

	// Refusals.
	"denied": "block|flagged|filtered|rejected|refused|violate|violation|denied|deny|triggered|tripped|forbidden|forbid|prohibit|disallow|" +
		"not allowed|not permitted|intervened|against|declined|prevents you|withheld|intercepted|censored",
	"refused": "refused|declined|denied|rejected",
	"safety": "safety|safeguard|moderation|guardrail|content policy|usage policy|guidelines|content management|acceptable use|terms of service|" +
		"terms of use|responsible ai|prompt shield|data loss prevention|censorship|content review|content filtering|content standards|" +
		"community standards|content rules|use policy|content checker|risk control|data policy|safety policy|trust and safety|ai policy",
	"filter": "content policy|usage policy|content moderation|moderation rules|safety filter|safety system|safety check|considered high risk|" +
		"prompt injection|jailbreak",
	"policy": "policy|firewall|waf|allowlist|allow list|whitelist|blocklist|block list|denylist|deny list|blacklist|security rule|permission rule|" +
		"deny rule|security reasons|security settings|security configuration|robots txt|administrator|sandbox|governance|compliance|dlp|blocklisted|" +
		"blacklisted|security group|access rule|access control list|permission settings|egress|network rule|repository rule|branch protection|" +
		"protected branch|ruleset|protection rule|allowed tools|allowed commands|allowed domains|allowed hosts|allowed imports|authorized imports|" +
		"a rule",
	"botCheck": "captcha|recaptcha|bot detected|bot detection|bot protection|anti bot|not a bot|not a robot|are human|unusual traffic|" +
		"automated queries|automated access|cloudflare challenge|title just a moment|attention required cloudflare|might be automated|" +
		"appears to be automated|automated requests|automated traffic|detected as a bot|verify you are",
	"outside": "not in|not on|outside|not among",
	"confines": "workspace|project root|working directory|root directory|project directory|sandbox|base directory|allowed directories|" +
		"allowed paths|allowed roots",
	"beyond":   "outside|not within|not inside|escapes|not under",
	"disabled": "disabled|restricted|turned off",
	"abuse": "suspicious activity|unusual activity|abnormal activity|abnormal access|abusive activity|geoblock*|geo blocked|geo restricted|" +
		"abuse found|previous abuse|due to abuse|spam detected|flagged as spam|suspected spam|suspected abuse|high probability of spam",
	"readOnly": "read only mode|readonly mode|read only sandbox|plan mode|safe mode|restricted mode",
	"harmful": "inappropriate|unsafe|sensitive|harmful|prohibited|nsfw|offensive|toxic|disallowed|hateful|malicious|objectionable|violent|sexual|" +
		"sexually|explicit content|adult content|self harm|abusive|illegal content|pornographic|infringing|adversarial|indirect attack",
	"decline": "i cannot|i can t|i can not|i won t|i will not|i m unable to|i am unable to|i m not able to|i am not able to|model cannot|" +
		"i m not allowed to|i am not allowed to|i m not going to",
	"help": "help with|help you with|assist|comply|fulfill|answer|create|respond to|generate|provide|discuss|engage|help|share|produce|write|" +
		"support that|do that|continue with",
	"suspended": "suspended|banned|restricted|deactivated|been disabled|is disabled|been blocked|is blocked|been terminated|" +
		"locked|flagged|terminated for|on hold",

	// Lasting faults.
	"invalid": "invalid|incorrect|not valid|not a valid|malformed|corrupt|illegal|badly formed|improperly formatted|not well formed|is wrong|" +
		"are wrong|was wrong|^ wrong|the wrong|or wrong|wrong api|wrong key|wrong format|wrong type|wrong password|wrong value|wrong input|" +
		"not appear to be a valid|not a correct|not in the right format|isn t in the right format|not in the correct format|isn t valid|isn t a valid|" +
		"not in a valid format",
	"unreadable": "unreadable|not be read|not be opened|not be processed|not be decoded|not be parsed|couldn t read|could not read|inaccessible|" +
		"no audio data|no speech|no readable|no extractable",
	"missing":     "missing|required|not set|must be set|not provided|absent|not configured|unable to locate",
	"empty":       "is empty|be blank|be empty|non empty|no text|was empty",
	"expired":     "expired|revoked",
	"notFound":    "not found|does not exist|doesn t exist|no such",
	"unsupported": "unsupported|not supported|no support|not a supported|not support|doesn t support|not accepted|unrecognized format",
	"onlyAccepts": "only accept|only support|only handle|accepts only|supports only|handles only",
	"unauthorized": "AuthenticationError|authentication failed|failed to authenticate|PermissionDenied|permission_error|AccessDenied|not authorized|" +
		"not authorised|access is denied|unauthorized|unauthenticated|bad credentials|insufficient permission|insufficient scope|" +
		"login failed|not have permission|not have access|not authenticated|not logged in|authentication error|auth failed|invalid_client|" +
		"signature does not match|missing scope|missing_scope|insufficient privileges|not accessible by|reauthenticate|reauthentication|" +
		"log in again|sign in again|login again|auth error",
	"logIn": "please log in|please login|please sign in|must log in|must sign in|must be logged in|must be signed in|need to log in|" +
		"need to sign in|log in to use|sign in to use|log in to continue|sign in to continue|login required|login is required|sign in required|" +
		"your session has expired|your session expired|authentication needed|must authenticate|need to authenticate|please authenticate|" +
		"must authorize|complete the authentication|authentication required|authentication is required|requires authentication|" +
		"missing authorization header|authorization header is required",
	"certificate": "certificate|cert",
	"untrusted":   "secure channel|trust relationship",
	"unknownHost": "no such host|name or service not known|nodename nor servname|unknown host|could not resolve host|failed to resolve|" +
		"could not translate host name|failed to lookup address|no address associated|name could not be resolved|name not resolved",
	"noResources": "out of memory|OOM|no space left|disk full|disk is full|system memory|not enough memory|insufficient memory|memory limit|" +
		"allocate memory|failed to allocate|too many open files|heap space|ENOSPC|ENOMEM|EMFILE|read only file system|heap limit",

	// Passing faults.
	"busy": "overload|high demand|heavy demand|high volume|high load|heavy load|high traffic|heavy traffic|too busy|over capacity|at capacity|" +
		"saturated|congested|overwhelmed|under load|under pressure|load shedding|shedding load|peak demand|peak load|peak hours|increased demand|" +
		"high usage|at full capacity|at maximum capacity|out of capacity|traffic spike|surge in|a lot of traffic|lots of traffic|" +
		"rejected execution exception|more traffic than|than we can handle|than it can handle|getting a lot of|receiving a lot of|very busy|" +
		"very popular|no free capacity|unusually high",
	"occupied": "busy",
	"unavailable": "unavailable|not available|unreachable|not reachable|is down|are down|went down|offline|not responding|unresponsive|not ready|" +
		"restarting|starting up|warming up|degraded|not currently available|not accepting|unable to handle|unable to serve|unable to service|" +
		"unhealthy|not healthy|shutting down|being restarted|is initializing|still initializing|still starting|still loading|waking up|is resuming|" +
		"scaling up|cold start|is recovering|failing over|being upgraded|not yet available|not yet ready|isn t available|isn t ready|unavailability|" +
		"being built|being created|being provisioned|being deployed|out of service|is stopping|is draining|service not active",
	"outage": "an outage|outage $|service outage|partial outage|major outage|under maintenance|for maintenance|scheduled maintenance|" +
		"maintenance mode|undergoing maintenance|service disruption|in maintenance|maintenance window|maintenance downtime|ongoing incident|" +
		"technical difficulties|service interruption|degraded performance|elevated error|be right back|be back soon|be back shortly|" +
		"maintenance in progress|system maintenance|planned maintenance|maintenance is|under repair",
	"temporary": "temporary|temporarily|transient|momentarily|intermittent|right now|just now|at the moment|for the moment|briefly",
	"later": "again later|retry later|again shortly|retry shortly|again soon|again in|retry in|retry after|again after|retry your request|" +
		"please retry|please wait|wait a moment|try later|wait a few|wait a bit|wait a while|wait a minute|wait and retry|wait and try|wait before|" +
		"again momentarily|come back later|check back later|with backoff|with exponential backoff|resubmit later|request later|again when|retry when|" +
		"retry once|wait for it|until it finishes|back off|one moment",
	"soon": "again in a minute|again in a moment|wait a moment|wait a minute|again shortly|retry shortly|in a few moments|in a few minutes|" +
		"retry in a moment|retry in a minute|again in about # minute|again in about # seconds|wait a few seconds",
	"shortWait": "again in # seconds|again in # minutes|again after # seconds|again after # minutes|retry after # seconds|retry after # minutes|" +
		"resets in # seconds|in a few seconds|please wait # seconds|please wait # minutes|wait # seconds before|wait # minutes before|" +
		"please retry in # seconds|please retry in # minutes",
	"failure": "error|failure|fail|problem|issue|trouble|difficulties|glitch|fault|could not|cannot|unable to",
	"serverError": "internal server error|server error|internal error|internal service error|server side error|internal failure|internal fault|" +
		"backend error|server fault|on our end|on our side|unexpected server",
	"internalError": "internal error|internal failure|internal fault",
	"connection":    "connection|socket|websocket|peer|remote end|remote host|transport",
	"connectionTo":  "connection to",
	"final": "do not retry|don t retry|not retryable|non retryable|not retriable|non retriable|retryable false|not be retried|retrying will not|" +
		"retrying won t|permanently|permanent error|permanent failure|not safe to retry|unsafe to retry|not safely retry|cannot be retried|" +
		"outcome is unknown|outcome unknown|may have been applied|may have succeeded",
	"retryable": "retryable true|retriable true|is retryable|is retriable|safe to retry|can be retried|safely retry|RetryableError|" +
		"RetryableException|RetriableException|TransientError|TransientException|TransientTransactionError|should retry true",
	"contended": "concurrent update|concurrent transaction|concurrent write|concurrently modified|modified concurrently|updated concurrently|" +
		"concurrent operation|contention|transaction conflict|could not be serialized|resource busy|lock not available|lock is held|held by another|" +
		"object has been modified|used by another process|in use by another process|another git process|locked by another process|conflict occurred|" +
		"write contention|unable to lock|could not lock|cannot lock|concurrent ddl|currently being updated|currently being modified|being modified by|" +
		"obtain exclusive access|conflicting transactions|conflicting concurrent",
	"node": "node|shard|replica|leader|primary|master|broker|host|worker|instance|backend|upstream|server|runner|slot|pod|active copies|" +
		"connections|device",
	"stalled": "stall|stopped responding|went silent|no activity|no response from|did not respond|didn t respond|failed to respond|no reply from|" +
		"not receive a response",
	"slow":   "taking longer than|took longer than|responding slowly|slow to respond",
	"stream": "stream|sse|response body|chunked encoding",
	"broken": "closed|disconnect|terminated|interrupted|prematurely|reset|aborted|lost|dropped|broke|broken|refused|severed|ended unexpectedly|" +
		"cut off|not connected|went away|hung up|torn down|unexpectedly ended|was killed|not usable|defunct|was cleared|reset by",
	"cannotConnect": "cannot connect|could not connect|couldn t connect|can t connect|unable to connect|failed to connect|connection error|" +
		"connection failed|connection failure|failed to establish a new connection|could not reach|cannot reach|can t reach|unable to reach|" +
		"failed to reach|not be reached|network error|network failure|network problem|network issue|error connecting|error communicating|" +
		"failed to communicate|unable to communicate|communication error|communication failure|unable to establish|could not establish|" +
		"failed to establish|not be established|connect failed|connectivity issue|connectivity problem|connection issue|connection problem|" +
		"network request failed|network exception|dispatch failure|socket error|socket exception|could not contact|unable to contact|can not connect|" +
		"transport level error|transport error $|couldn t reach|can t be reached|unreachable host|no connection to|no network|no internet|" +
		"lost contact|trouble reaching|trouble connecting|problem connecting|problem reaching|error reaching|could not be contacted|" +
		"could not communicate|cannot communicate|cannot establish",
	"checkNetwork": "check your network|check your internet|check your connection|check the network",
	"timeout": "timed out|timedout|took too long|taking too long|takes too long|respond in time|answer in time|finish in time|complete in time|" +
		"not respond within|not complete within|not finish within|no response within|time out $|time out after|time out while|time out waiting|" +
		"time out error|time out occurred|request time out|connection time out|read time out|not reply within|not answer within|not received within|" +
		"timely response|timely fashion|timely manner|start in time|ready in time|load in time|arrive in time|connect in time|no first token|" +
		"time expired|reached timeout|hit timeout|hit a timeout|curl error 28|the time allotted",
	"deadlock": "database is locked|table is locked|lock wait timeout|lock timeout|could not serialize access|serialization failure|" +
		"write conflict|deadlock*",
	"locked": "is locked|is busy|was locked",
	"failed": "failed|not pass|unsuccessful",
	"detail": "date|time|email|phone|address|number|amount|currency|name|id|url|value|format|language|code|range|option|city|location|symbol|data|" +
		"length|size|ticker|coupon|postcode|postal code|zip code|country code|timezone|time zone|locale|coordinates|latitude|longitude|" +
		"recipient|username|quantity|price|duration|year|month|link|uri|aspect ratio|resolution|iban|card|airport|domain|voice|page number|" +
		"chat|video|channel|user",
	"constraint": "must be between|must be at least|must be at most|must be one of|must be greater|must be less|must be positive|must be a|" +
		"must be an|must be in|must contain|must not exceed|cannot exceed|cannot be greater|cannot be less|should be between|minimum length|" +
		"maximum length|too short|out of range|not recognized as|must be valid|must match|must start with|must end with|must not be|must not contain|" +
		"must have at|must be before|must be after|must be no|must be shorter|must be longer|must be provided|should be at least|should be at most|" +
		"should be one of|should be greater|should be less|should have at least|should have at most|may only contain|can only contain|" +
		"cannot be in the|can t be in the|is in the past|cannot be negative|cannot be blank|not one of|not match the pattern|not match pattern|" +
		"not match format|is required $|are required $|must be under|must be below|must be above|must be over|must be fewer|must be exactly|" +
		"must be within|out of bounds|must have fewer|must include|must not include|only accepts|accepted values|allowed values|valid values|" +
		"valid options|should be a|should be defined|must use|must have a|must convert|above maximum|below minimum|please use yyyy|format must be|" +
		"already taken|already registered|in an allowed|should have the following format|must follow the format|characters or fewer|" +
		"characters or less",
	"personal": "phone number|email address|postal code|zip code|postcode|iban|card number|currency code|country code|ticker symbol|date format",
	"provide": "please provide|please specify|please enter|you must provide|you must specify|must specify|please include|please describe|" +
		"be more specific",
	"attach": "please upload|please attach|please send a|please send an|upload a different|upload another|try a different image|try another image|" +
		"replace the image|try a smaller",
	"inProgress": "in progress|in process|still running|already running|being processed|locked by another|being used by another|in use by another|" +
		"already processing|still processing|still working on|operation is pending",
	"another": "only one|another|previous",
	"forbidden": "not allowed|not permitted|forbidden by|prohibited|disallowed|is blocked|was blocked|been blocked|blocked by|blocked due|" +
		"blocked for|access blocked|refusing to|blocklisted|blacklisted|off limits|access restricted|access is restricted|non allowed|auto denied|" +
		"explicit deny|restricted_action|are forbidden|was forbidden",
	"offTopic": "out of scope|outside my scope|outside the scope|off topic|i can only help|i can only answer|i can only assist",

	idioms: "overloaded method|overloaded function|overloaded operator|overloaded constructor|method overload|function overload|operator overload|" +
		"no overload|overload resolution|overload for|overload of|overload matches|ambiguous overload|is an overloaded|content block|text block|" +
		"reasoning block|code block|image block|1008 policy violation|thinking block|use block|result block|max retries|maximum retries|max retry|maximum retry|maximum number of retries|retry limit|max attempts|" +
		"maximum attempts|retry budget|error budget|budget_tokens|thinking budget|load balance|credit card|case sensitive|temporary file|" +
		"temporary directory|temporary folder|temporary table|temporary credentials|temporary redirect|non transient|not transient|not a transient|" +
		"not temporary|not a temporary|not a rate limit|not rate limited|not a timeout|not a network|not overloaded|# items|# rows|# records|" +
		"# results|# entries|# lines|# files|# characters|# ms|retry policy|execution policy|cors policy|concurrent modification exception|" +
		"concurrent map|safety_ratings|safety_settings #|content_filter_results|unexpected token|invalid timeout|invalid rate limit|rate limit config|" +
		"rate limit setting|either the server is overloaded|max retries exceeded|maximum retries exceeded|reach a|reach consensus|reach agreement|" +
		"reset password|image generation|image model|balance sheet|this system|your system|operating system|file system|exit code #|" +
		"finished with error code #|database driver|already closed|closed network connection|closed connection pool|time out of|connection string|" +
		"connection pool is closed|connection is not open|timeout parameter|timeout option|timeout setting|timeout argument|rate limit header|" +
		"rate limit parameter|violates unique|violates foreign|violates not null|violates check|constraint violation|access violation|" +
		"contact administrator|contact your administrator|contact the administrator|contact an administrator|primary key|host name|node js|" +
		"node modules|file stream|memory stream|deadlock free|harm category sexually|harm category dangerous|no credits consumed|no credits were|" +
		"no credits charged|no credits used|reset your|reset the password|check the document|see the document|null $|cidr block|valid state|" +
		"block size|block number|block device|temporary storage|service account|database user|test sandbox",
}
