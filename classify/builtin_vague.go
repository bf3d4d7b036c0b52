package classify

// lasting is the phrases which show that a vaguely worded fault will not pass.
const lasting = "@missing|@forbidden|@unsupported|@invalid|@notFound|no longer|not enabled|disabled|install|your plan|upgrade|" +
	"@final|@unauthorized|has no|is broken|failed to load|failed to initialize|@constraint|@expired|already exists|@setup|" +
	"deprecated|failed to parse|cannot parse|could not parse|mismatch"

// rejection is the signs of a 4xx that a retry will not mend. A wrapper such as "service unavailable" yields to it.
var rejection = statusOf("400", "401", "403", "404", "405", "406", "409", "410", "413", "415", "422") +
	"|bad request|method not allowed|unprocessable|404 not found|410 gone"

// vagueRules match general wording, which counts only where no rule knows the cause.
var vagueRules = []builtinRule{
	{
		name: "other-limit", class: BudgetExhausted, weak: true,
		about: "A limit or a cap on anything else was reached",
		match: []string{
			"@limit ~ @exceeded & !" + statusOf("429") + "|too many requests|RESOURCE_EXHAUSTED|@later",
			"exceeded the number|exceeded the allowed|exceeded the permitted|quota limit|resources exceeded",
			"exhausted resources & !RESOURCE_EXHAUSTED",
			"@tooMany & up to #|at most #|@limit #|@limit is # & !too many requests",
			"cap + @exceeded",
			"reduce the amount of data|conversation has reached",
			"@tooMany & !too many requests|@later|values|arguments|indices|parameters|redirects|errors|open|dimensions|positional|columns|" +
				"retries|variables|nested|login",
			"no more than #|only #|at most # ~ plan|tier",
		},
		unless:          []string{statusOf("502", "503", "504", "529") + "|max buffer"},
		examples:        []string{"This project has reached its limit of 20 sandboxes"},
		counterExamples: []string{"The limit is a positive number"},
	},
	{
		name: "outage", class: Transient, skipStatuses: []int{500, 502, 503, 504},
		about: "A service is down or unwell for now, or asks for a retry after a short wait",
		match: []string{
			"@outage",
			"@service|@provider|llm + @unavailable & !not available in|not available on|not available for|status UNAVAILABLE|code Unavailable|" +
				"service unavailable|temporarily unavailable|service is currently unavailable",
			"@temporary + @unavailable|@serverError & !temporarily unavailable|right now|just now|at the moment|for the moment",
			"@service|@provider|@ai ~ @unavailable|@failure ~ @temporary & !temporarily unavailable|create temporary",
			"@service|@provider|@ai ~ @unavailable|experiencing|having trouble|having issues & @later & !service unavailable",
			"@model ~ currently unavailable",
			"@unavailable & @later & !service unavailable|temporarily unavailable|status UNAVAILABLE|@status #",
			"@provider & @failure & @later & !parse|decode|validation|format",
			"error|failure|problem|issue > is temporary|is transient|be temporary|usually temporary",
			"@temporary > @failure & !right now|just now|at the moment|for the moment|temporarily unavailable",
			"@retryable",
			"@service|@provider|@model ~ @failure & @later & !parse|decode|validation|format|check|settings|configuration",
			"@upstream + @failure & !cannot|could not|unable to|issue & !forbidden|git|branch",
			"service|server|backend|@provider > failed to process|failed to handle|unable to process your request|encountered an error|" +
				"experiencing|having trouble|having problems",
			"@unavailable|unable to process|cannot process + currently|at this time & @service|@provider|@later|we are",
			"@temporary > suspended|blocked|locked|paused|out of service & @later",
			"@shortWait",
			"on our end|on our side & @failure|went wrong",
			"unexpected server error",
			"provider returned error $|provider returned an error $",
			"@temporary & @later & !temporarily unavailable|@limit|@quota",
			"421|450|451 > 4.3.2|4.7.0|4.7.1|4.3.0|4.4.2|4.2.1|4.4.1|4.4.5",
			"@ai > is down|went down|unreachable|not responding|unresponsive|is offline",
			"@service|@provider ~ @unavailable & !not available|unavailable|not ready|not active|not accepting|unable to|@region",
		},
		unless:          []string{lasting, rejection},
		examples:        []string{"The search backend is down for maintenance"},
		counterExamples: []string{"The service is not available on your plan"},
	},
	{
		name: "not-allowed", class: PolicyRefusal, weak: true,
		about: "Something is said to be forbidden or blocked, with no rule named",
		match: []string{"@forbidden|^ blocked|error blocked"},
		unless: []string{
			"cors|method not allowed|operation not permitted|errno|sql|null|extra inputs|additional properties|schema|@model|@field|traceback|" +
				"@status 429|@status 502|@status 503",
		},
		examples:        []string{"That action is not permitted for this profile"},
		counterExamples: []string{"405 Method Not Allowed"},
	},
	{
		name: "bad-value", class: InvalidRequest, weak: true,
		about: "A value is wrong or out of range, with no sign that the agent made it",
		match: []string{
			"@constraint",
			"@invalid + @detail|@input|@field|@request",
			"@missing > @detail & !@key",
			"@detail ~ @tooLong|@tooLarge",
			"@unsupported + language|currency|format|option|city|location",
			"@detail + @expired|not recognized|unknown & !unknown error|code|name|data|time",
			"city|location|ticker|symbol|currency|airport|postcode|zip code|coupon|recipient + @notFound",
			"@provide",
			"^ @invalid & !key|token|signature|operation|character|type|handle|cursor|grant|action|step|transition|agent|@service",
			"@field ~ @invalid",
			"@field > may not be",
			"could not parse|cannot parse|unable to parse|failed to parse|unrecognized|unknown > date|time|address|location|city|number|amount|" +
				"currency|language|timezone",
			"voice|video|chat|channel|user|order|product|customer|address + @notFound|no longer available|is private",
			"expected > but got|but received|received & @field",
			"@detail + already in use|not exist & !port|bind|listen",
		},
		unless: []string{
			ownFault + "|Exception|@status #|transaction|too many requests|service unavailable|bad gateway",
		},
		examples:        []string{"The width must be between 1 and 4096"},
		counterExamples: []string{"The response must be a JSON object"},
	},
}
