package classify

// gatewayStatuses come with text about a failed upstream connection, which does
// not show whether the agent ran.
var gatewayStatuses = []int{502, 504}

// transientRules match temporary causes.
var transientRules = []builtinRule{
	{
		name: "rate-limit", class: Transient,
		about: "A short rate limit",
		match: []string{
			"@rateLimit|code 32053|code 1302|in_flight_budget",
			"@shortPeriod ~ @limit|@quota|@exceeded|@tooMany|only allowed|allows only|only make|at most",
			"@shortPeriod & @quota ~ @exceeded",
			"@request|rate|sending|posting|操作 ~ @tooFast",
			"@tooFast & @later|@soon",
			"@tooMany & @soon|@shortWait & !too many requests|login|password|failed",
			"@tooMany + @request & !too many requests",
			"@limit|@quota ~ @exceeded & retry after seconds|again in seconds|retry after 1s|few seconds",
			"request limit exceeded",
			"too many tokens ~ wait",
			"# requests > @shortPeriod & only|@later",
			"@request ~ @limit ~ @exceeded & @later",
			"@request|attempts|times + @tooMany & @later & !too many requests|login|password|failed",
			"@limit|@quota ~ @exceeded & @shortWait|@soon",
			"@request|@service|@provider ~ @limit ~ @exceeded & @later & !@media",
			"@shortPeriod ~ @request & @later",
		},
		examples: []string{
			`Error code: 429 - {'error': {'message': 'Limit 500, Used 500. Please try again in 1.2s.', 'code': 'rate_limit_exceeded'}}`,
			"An error occurred (ThrottlingException) when calling the Converse operation",
		},
		counterExamples: []string{"Traceback:\n  File \"a.py\", line 429, in run\n    wait_for_rate_limit()\nValueError: no"},
	},
	{
		name: "overloaded", class: Transient, skipStatuses: gatewayStatuses,
		about: "A provider is short of capacity",
		match: []string{
			"@busy|ModelNotReady|currently loading|model is loading|insufficient_system_resource",
			"loading model & !@failure loading model|error while loading|failed",
			"@service|@ai|@task|worker|session|@temporary + @occupied",
			"@occupied & @later|with another",
			"capacity ~ @exceeded|insufficient|no capacity|not enough|not have sufficient|@temporary|constraints|@unavailable & !disk|storage|array|buffer",
			"queue + full",
			"no deployments available ~ try again",
			"circuit ~ is open|tripped|breaker open|circuit open",
			"resources|capacity ~ @temporary ~ @exceeded|@lacking",
			"temporarily over",
			"no available|no healthy|no free + channel|server|backend|worker|instance|replica|slot & @later",
			"no|not enough|insufficient > available|healthy|free|idle|live|alive|reachable|ready|eligible > @node|@provider & !@notFound|" +
				"@unsupported|@invalid|configured|requirements",
			"no|not enough|insufficient > @node > available|alive|free|reachable & !@notFound|@unsupported|@invalid|configured",
			"all > @node|@provider|@model > @occupied|in use|are down|unavailable|unhealthy",
			"@tooMany + pending|queued|waiting|in flight|outstanding & !@upgrade",
			"does not have enough resources available|resource pool exhausted",
			"queue ~ @limit ~ @exceeded",
			"@model + starting up|not ready|still loading|is initializing|waking up|scaling up|cold start",
			"is warming up|still warming up",
			"not enough resources|insufficient resources ~ @request|@later",
			"no healthy @model",
			"too much load|too much traffic",
		},
		examples:        []string{`{"type":"overloaded_error","message":"Overloaded"}`, "Service tier capacity exceeded for this model."},
		counterExamples: []string{"Cannot find module './overloaded.js'"},
	},
	{
		name: "provider-fault", class: Transient, skipStatuses: gatewayStatuses,
		about: "A provider reports a fault of its own",
		match: []string{
			"type server_error|code server_error|type api_error|InternalServerException|ServiceUnavailableException|ServiceUnavailableError|ModelStreamErrorException",
			"server had an error|server encountered an error|500 server_error|internal error has occurred & !unexpected internal error has occurred",
			"500 INTERNAL & internal error encountered",
			"^ internal error encountered $|error occurred while processing your request & @later|^ internal error encountered",
			"@serverError & @provider & !" + lasting,
			"@serverError & @later|try again & !@internalError & !" + lasting,
			"@internalError & @later|try again|please retry & @service|we encountered|your request|the query & !" + lasting,
			"server error ~ try again|retry",
			statusOf("500") + " & @later|try again|@provider & !" + lasting,
			"code 32054 & retry",
		},
		examples:        []string{`Error code: 500 - {'error': {'type': 'api_error', 'message': 'Internal server error'}}`},
		counterExamples: []string{"Internal server error", "Internal error"},
	},
	{
		name: "database-busy", class: Transient,
		about: "A database is contended, full of clients, or restarting",
		match: []string{
			"@deadlock|SQLITE_BUSY|too many clients|too many connections|max number of clients|obtain lock|acquire lock|try restarting transaction|restart transaction",
			"connection slots|database system is starting up|database system is shutting down|in recovery mode|server has gone away|" +
				"QueuePool limit|terminating connection|bad connection",
			"pool + exhausted|full",
			"pool|queue > cannot take|cannot accept & @later|@temporary",
			"loading the dataset in memory|CLUSTERDOWN|not writable primary|no primary|leader not available|conflict with recovery",
			"@inProgress & @later|wait for it|another request|another operation|another process",
			"@contended",
			"@node + @unavailable & shard|replica|leader|primary|master|broker|cluster|quorum & !@notFound|@unsupported|@invalid",
			"not enough active copies|not enough replicas|not the leader|not leader|no leader|leader election|leader changed|not master|" +
				"stepped down|rebalance in progress|is rebalancing|failover in progress",
			"operation|update|transaction|deployment|migration + @inProgress & !@notFound|@invalid|aborted|no transaction|no operation|now in progress",
			"could not get|unable to get|cannot get|could not acquire|unable to acquire|failed to acquire|could not obtain|failed to obtain|" +
				"unable to obtain > connection|lock|lease",
			"@another ~ @inProgress & !@notFound|@invalid",
			"@database ~ @locked & !@account|@key",
		},
		unless: []string{
			"all goroutines are asleep",
			"@final",
		},
		examples:        []string{"sqlite3.OperationalError: database is locked", "FATAL: sorry, too many clients already"},
		counterExamples: []string{"fatal error: all goroutines are asleep - deadlock!"},
	},
	{
		name: "network", class: Transient, skipStatuses: gatewayStatuses,
		about: "A connection of the agent's was refused or broke",
		match: []string{
			"ECONNREFUSED|ECONNRESET|ECONNABORTED|EPIPE|EAI_AGAIN|EHOSTUNREACH|Exception Connection error|ENETUNREACH|UND_ERR_SOCKET",
			"WinError 10061|WinError 10054|WinError 10053|WinError 10060|os error 10061|os error 10054",
			"@connection ~ @broken",
			"@stream + @broken|ended before|ended early|ended without|read error & !without completing a message|without a message",
			"stream error|stream id|http2|http 2|received from peer ~ INTERNAL_ERROR",
			"@provider|@model|@service > stream error|stream failed & !aborted|canceled|" + lasting,
			"actively refused|forcibly closed|broken pipe|socket hang up|RST_STREAM|ERR_NETWORK|ERR_EMPTY_RESPONSE|ERR_INTERNET_DISCONNECTED|" +
				"communications link failure",
			"ConnectError|ConnectException|RemoteProtocolError|RemoteDisconnected|server disconnected|IncompleteRead|premature close|" +
				"other side closed|GOAWAY|ChunkedEncodingError|httpx.ReadError|httpcore.ReadError|NoHttpResponse",
			"all connection attempts failed|network is unreachable|host unreachable|no route to host|temporary failure in name resolution|" +
				"fetch failed|error sending request for url|empty reply from server",
			"TypeError terminated|TypeError failed to fetch|^ terminated $|error terminated $|failed terminated $|failed to process successful response",
			"response|body + ended prematurely|not completed",
			"header parser ~ no bytes",
			"EOF ~ post|get|handshake|violation of protocol",
			"unexpected EOF ~ read|stream|body",
			"unexpected end of stream|recv failure|send failure|error in input stream|error decoding response body",
			"connection|socket + unexpected EOF|end of file",
			"incomplete chunked read|incomplete message|response payload is not completed|bytes remaining to read|ERR_HTTP2|ERR_QUIC|" +
				"ERR_INCOMPLETE|ERR_SOCKET|ERR_ADDRESS_UNREACHABLE|ENETDOWN|ENETRESET|network is down|bad record mac|SSL SYSCALL|error bad length|network socket disconnected",
			"^ unexpected EOF $|error unexpected EOF $|failed unexpected EOF $|EOF detected",
			"unexpected EOF $ & retries|retry|download|pull",
			"message|response + is incomplete & http|remote",
			"Durable Object reset",
			"transfer closed|server returned nothing|curl error 7|curl error 18|curl error 52|curl error 55|curl error 56|TransferEncodingError",
		},
		unless: []string{
			"by the user|by user|cannot operate on a closed|object disposed|program not found",
			"@final",
			"client|session|pool|cursor|handle > is closed|been closed|was closed & cannot|can t|unable to|attempt",
			"operation on closed|operations allowed after|closed connection & cannot|can t|no operations",
			"closed|aborted|canceled|disconnected|terminated > by the client|by client|by the caller|by caller|by the application",
		},
		examples:        []string{"dial tcp 10.0.0.7:11434: connect: connection refused", "TypeError: fetch failed"},
		counterExamples: []string{"unexpected EOF while parsing"},
	},
	{
		name: "connection-error", class: Transient, skipStatuses: gatewayStatuses,
		about: "A client library's general error for a failed connection",
		match: []string{
			"@cannotConnect & !TaskGroup",
			"@cannotConnect & @later|@temporary",
			"@connectionTo > @failed & !@key|@unauthorized",
			"@checkNetwork & !@key|@model|url|settings|proxy",
		},
		// LiteLLM gives this name to any error that it does not know.
		unless: []string{
			"litellm.APIConnectionError", "@invalid|@missing|@unsupported & !@later",
			"@final", rejection,
			"is paused|is stopped|is disabled|unknown option|deprecated|mismatch",
		},
		examples:        []string{"openai.APIConnectionError: Connection error."},
		counterExamples: []string{"litellm.APIConnectionError: illegal data at byte 4"},
	},
	{
		name: "call-timeout", class: Transient, skipStatuses: gatewayStatuses,
		about: "One call of the agent's took too long, or stalled",
		match: []string{
			"@timeout|ETIMEDOUT|ESOCKETTIMEDOUT|TimeoutError|TimeoutException|TimeoutRejectedException|i/o timeout|IOException timeout|" +
				"HttpClient.Timeout|litellm.Timeout",
			"timeout exceeded|timeout expired|timeout awaiting|timeout waiting|timeout while|timeout after|timeout occurred|timeout reached|" +
				"timeout was reached|due to timeout|error timeout $|failed timeout $",
			"read timeout|write timeout|connect timeout|connection timeout|request timeout|handshake timeout|pool timeout|idle timeout|" +
				"headers timeout|body timeout|statement timeout|socket timeout|network timeout|upstream timeout|operation timeout|response timeout|" +
				"api timeout|query timeout|load timeout",
			"timeout of ~ exceeded",
			"i/o error ~ timeout",
			"deadline exceeded|deadline expired ~ post|get|rpc|grpc|dial|4|504|code|status|operation|@provider",
			"deadline exceeded|deadline expired > waiting|calling|connecting|reading & @service|@model|@connection",
			"transfer|download|upload|operation ~ too slow & aborted|bytes",
			"response time + exceed",
			"@service|@provider|@model|@request|@stream|@node|navigation|lock|fetch|download|inference|tool|client|dns|tls|" +
				"http > timeout & !@invalid|@missing|@unsupported|@constraint|unknown|unexpected|set|attribute",
			"^ timeout $|code timeout|type timeout|reason timeout|status timeout|timeout during|timeout when|timeout on|timeout connecting|" +
				"timeout reading|timeout calling|timeout running|timeout executing|timeout performing|timeout sending|timeout fetching|timeout elapsed|deadline has elapsed|exceeded the timeout|" +
				"exceeded timeout & !@invalid",
			"@service|@provider|@ai|@stream|@connection|@request|response ~ @stalled & !@task + @stalled",
			"@service|@provider|@ai|@request|@answer ~ @slow",
			"no data|no output|no bytes|no response|no events|no chunks > for #|within #|after # & @service|@provider|@model|@stream|@connection",
			"timeout $|timeout error|timeout problem|by timeout|ping timeout & !unknown|unexpected|set|attribute|argument|option|parameter|" +
				"config|configuration|value|property|variable|import|default|" + lasting,
		},
		unless: []string{
			"timeout + must be|must not be|should be", "@notFound & !@later|@connection|waiting",
			"@final",
			"@timeout ~ approval|confirmation|user input|user response|login|sign in",
		},
		examples:        []string{"openai.APITimeoutError: Request timed out.", `Post "https://llm.example.com": context deadline exceeded`},
		counterExamples: []string{"bad settings: read_timeout=0", "context deadline exceeded"},
	},
}
