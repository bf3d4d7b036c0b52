package classify

// ownCall is the phrases which show that a failure is of a call that the agent made.
const ownCall = "@provider|mcp|tool|schema|unknown model|role|temperature|max_tokens|ValidationException|ParamValidationError|" +
	"model call|llm call|assistant turn|assistant message"

// ownFault is the phrases which show that a bad value is the agent's own, and not the caller's.
const ownFault = ownCall + "|@model|@key|response|output|json|config|configuration|environment|setting|traceback|panic|assert|" +
	"index|memory|state|session|client id|timeout|header|sql|column|syntax|errno|arguments|invalid_request_error|INVALID_ARGUMENT"

// inputRules match free text that blames what the caller sent.
var inputRules = []builtinRule{
	{
		name: "bad-attachment", class: InvalidRequest,
		about: "An attachment is too large, broken, or of a kind that is not accepted",
		match: []string{
			"@media ~ @unsupported|@invalid|@tooLarge|@tooLong|too small|too short|password protected|encrypted|be decrypted|no pages|exceeds|are accepted|" +
				"does not match|validation failed|not allowed|damaged",
			"@media ~ size|dimension|pixels|pages|MB|大小|サイズ|크기|taille|tamaño|tamanho|размер* ~ @exceeded|@limit|larger than",
			"@media ~ could not|cannot|unable to|failed to ~ process|parse|decode|download|retrieve|fetch|identify|be read & !@unavailable|@busy|@timeout|" +
				"@connection|" + statusOf("429", "500", "502", "503", "504"),
			"mime type|media type|file type|file name|file format|document name|pdf pages ~ must be|can only|only|maximum|valid|duplicate|functionality",
			"@media + @empty",
			"param url|param image_url|param file_url & fetch|retrieve|download|access & !" + statusOf("429", "500", "502", "503", "504"),
			"while downloading|FailedToDownload|not be downloaded|download ~ url|image|400|invalid & !" + statusOf("429", "500", "502", "503", "504"),
			"request|payload|body ~ exceeds maximum size|exceeds the maximum size|exceeds the size|size exceeds|size limit|larger than the maximum",
			"entity too large|payload too large|request too large|content too large|body too large|content size limit|message larger than max|" + statusOf("413", "415"),
			"@limit # @media|at most # @media|up to # @media|@tooMany @media & !@longPeriod|open",
			"no ~ detected|found ~ in the @media|in the provided @media|in the uploaded @media",
			"@media + duration & @exceeded|@limit",
			"@missing + @media & !open|no such|config|directory|module|install",
			"no > @media > uploaded|provided|attached|supplied",
			"@media ~ @unreadable & !@unavailable|@busy|@timeout|@connection|@later|config|no such|errno|permission|read file|cache",
			"@media ~ @onlyAccepts",
			"@attach",
			"@request + @tooLarge & !@token|@context|@later",
			"more than # @media|attached @media & @notFound|not be found|provided|allowed|supported",
			"unable to|cannot|could not|failed to > determine|detect|identify > file type|mime type|image format",
		},
		unless: []string{
			"config file|configuration file|env file|key file|model file|file descriptor|docker|unknown parameter|@shortPeriod|@rateLimit|" +
				"@contended|certain models|container image|base image|class|not set|not configured",
		},
		examples:        []string{"The PDF specified is password protected.", "image exceeds 5 MB maximum", "413 Request Entity Too Large"},
		counterExamples: []string{"invalid config file"},
	},
	{
		name: "bad-input", class: InvalidRequest,
		about: "The agent says that the caller's input is wrong",
		match: []string{
			"invalid params|invalid_param|invalid value for|invalid user input|^ invalid input|input form|missing required input",
			"@field|required value ~ @missing & !invalid arguments|undefined|@model|positional|TypeError|environment|config|configuration|validation error for",
			"@field|@input + @invalid & !@model|@status 400|invalid_request_error|INVALID_ARGUMENT|errno|syntax|Exception|Error",
			"task ~ terminal state|not cancelable|cannot be canceled|already completed",
			"TaskNotFoundError|method not found",
			"check your input|please provide a valid|please upload|string length|string value length|input size|not a valid date|invalid date|invalid email",
			"@input|@request|value ~ @empty & !@answer|returned|contents|@status 400",
			"^ empty message|^ empty query|^ empty prompt|^ empty input|message is required|query is required|prompt is required",
			"@skill + unknown|@unsupported|@notFound|@invalid|not recognized",
			"text|input|message ~ parts ~ only|must use",
			"@task > @onlyAccepts|expects & !@key|@model|config|environment",
			"@missing + payload|request body|data part|text part|message $",
			"@missing|@invalid > task id|context id|message id",
			"no > @input > provided|supplied|given|specified",
			"@input + @missing & !@model|@key|@answer|@field|config|error message|TypeError|variable|tokens",
			"invalid > page token|cursor|continuation token|confirmation token",
			"version ~ @unsupported & a2a|protocol version|this agent",
			"unsupported content type|incompatible content types|UnsupportedFormatException",
			"@invalid + @personal",
			"input|payload|body|request|provided data > validation failed|failed validation & !@model|response",
			statusOf("400", "422") + " & @invalid + @detail|@field & !batch|contents|top_p|top_k|" + ownFault,
			"invalid input value|failed to parse date",
			statusOf("400", "422") + " & @constraint & !contents|top_p|top_k|" + ownFault,
		},
		unless:          []string{ownCall, "validation error for ~ response"},
		examples:        []string{`Invalid value for "date": "rate limit" is not a date`, "The query cannot be empty"},
		counterExamples: []string{"MCP error -32602: Invalid params"},
	},
}
