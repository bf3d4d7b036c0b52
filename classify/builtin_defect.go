package classify

// defectRules match free text that names a fault in the agent's own set-up or code.
var defectRules = []builtinRule{
	{
		name: "certificate", class: Internal,
		about: "A certificate or the TLS set-up is wrong",
		match: []string{
			"@certificate ~ @invalid|@expired|@failure|verify|self signed|unknown|not trusted|untrusted|issuer|mismatch|validation",
			"@untrusted|x509|PKIX|SSLCertVerificationError|WRONG_VERSION_NUMBER|UNRECOGNIZED_NAME|UNABLE_TO_VERIFY_LEAF|handshake_failure|tlsv1 alert|UnknownIssuer",
		},
		examples:        []string{"Connection error. Max retries exceeded (Caused by SSLError: certificate verify failed)"},
		counterExamples: []string{"net/http: TLS handshake timeout"},
	},
	{
		name: "unknown-host", class: Internal,
		about:           "A name does not resolve",
		match:           []string{"@unknownHost|ENOTFOUND|getaddrinfo failed|NameResolutionError|NXDOMAIN"},
		unless:          []string{"EAI_AGAIN|temporary failure in name resolution|server misbehaving|i/o timeout|" + statusOf("429", "502", "503", "504")},
		examples:        []string{"fetch failed: getaddrinfo ENOTFOUND api.example.com"},
		counterExamples: []string{"getaddrinfo EAI_AGAIN api.example.com"},
	},
	{
		name: "misconfigured", class: Internal,
		about: "The agent's model, settings or machine cannot do the work",
		match: []string{
			"@model ~ @notFound|@unsupported|decommissioned|deprecated|retired|no longer|invalid model|unknown model",
			"@noResources",
			"unsupported parameter|unrecognized request argument|unknown parameter|provider not provided|unknown provider|invalid schema|" +
				"UnsupportedProtocol|invalid url|unsupported protocol",
			"no such file|ENOENT|IntegrityError|constraint failed|unique constraint|syntax error|no such table|no such column|command not found|" +
				"not installed|not configured",
			"environment variable|env var ~ @missing",
			"relation|column|table|database + does not exist",
			"failed to spawn|process has terminated|process exited|exited with|exit status|exit code|error loading model|unable to load model|" +
				"failed to load model & !@timeout|@connection|@rateLimit|@busy|@cannotConnect",
			"duplicate key|duplicate entry",
			"dimension + mismatch|does not match",
			"executable|binary|program|driver + @notFound",
			"no > url|host|endpoint|dsn > given|provided|specified|set & @cannotConnect",
		},
		examples:        []string{"APIConnectionError: model 'llama9' not found, try pulling it first", "503: CUDA out of memory"},
		counterExamples: []string{"The model is overloaded"},
	},
	{
		name: "bug", class: Internal,
		about: "A programming error, even inside a connection error",
		match: []string{
			"KeyError|AttributeError|TypeError|NameError|IndexError|ImportError|ModuleNotFoundError|ZeroDivisionError|AssertionError|" +
				"UnboundLocalError|RecursionError|ReferenceError|NotImplementedError",
			"NullPointerException|NullReferenceException|ClassCastException|IllegalArgumentException|ArgumentOutOfRangeException|panicked at|" +
				"panic runtime error|nil pointer dereference",
			"no module named|cannot find module|has no attribute|cannot read properties|unexpected keyword argument|is not a function|" +
				"is not defined|validation error for",
			"SyntaxError|maximum call stack|stack overflow|segmentation fault|index out of range|object is not|is not iterable",
			"ValueError|RuntimeError|IllegalStateException|InvalidOperationException & event loop|closed file|client has been closed|after shutdown|not initialized",
			"not json serializable|cannot unmarshal|undefined method|undefined variable|NoneType",
		},
		// Node's fetch reports a network error as a TypeError.
		unless:          []string{"TypeError fetch failed|TypeError failed to fetch|TypeError terminated|TypeError network|TypeError load failed"},
		examples:        []string{"litellm.APIConnectionError: No module named 'boto3'", "TypeError: send() got an unexpected keyword argument 'timeout'"},
		counterExamples: []string{"TypeError: fetch failed", `{"type":"error","error":{"type":"overloaded_error"}}`},
	},
	{
		name: "provider-rejected", class: Internal, skipStatuses: []int{400, 401, 403, 404, 422},
		about: "A provider rejected the agent's own request, even if that is reported inside another error",
		match: []string{"invalid_request_error|INVALID_ARGUMENT|BadRequestError|ValidationException|" + statusOf("400", "401", "403", "404", "422")},
		// Some providers report a temporary lack of capacity as a bad request.
		unless: []string{
			"@rateLimit|@shortPeriod|@busy|@timeout|timeout exceeded|timeout of|already running|capacity|degraded|TransferEncodingError|" +
				"connection reset|connection refused|temporarily unavailable|too many requests",
		},
		examples:        []string{`429 from the gateway: {"type":"invalid_request_error","message":"roles must alternate"}`},
		counterExamples: []string{`{"message":"Service tier capacity exceeded","type":"invalid_request_error"}`},
	},
}
