"""The English and Chinese wording that the writing rules look for.

Every repeat is bounded, or anchored at the start, so that the time is linear in the text.
"""

import re

from markscheme.spec.lint.rule import QUOTED


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_ANSWER = r"(?:the )?(?:answer|response|reply|output|assistant|model)"
_ANSWER_ZH = r"(?:答案|回答|回复|输出)"
_MUST_ZH = r"(?:必须|应当|应该|需要|须|应|需|要)"
_ENDS = r"(?=$|[,.:\n]| (?:and|or|is|was|says|asks|directly|correctly|fully|accurately|in|with|without)\b)"
_DOCUMENT = r"(?:article|paper|passage|document|text|excerpt)"

SUBJECT = _any(rf"^(?:{_ANSWER} |it )?(?:(?:must|should|has to) )?(?:{_ANSWER_ZH}(?:中|的)?)?{_MUST_ZH}?")
CONDITION = _any(
    rf"^(?:if|when|where|whenever) (?:{_ANSWER}|it)\b[^,]*,", rf"^(?:如果|若|当|一旦){_ANSWER_ZH}[^，,]*[，,]"
)

# A prohibition. "The answer does not give a source" describes a fault, and is not one.
BAN = _any(
    rf"(?:(?:{_ANSWER}|it|you|the (?:agent|bot)) )?(?:(?:must|should|shall|may|ought to) (?:not|never|avoid)|mustn't"
    r"|shouldn't|is (?:not allowed|not permitted|forbidden) to)\b",
    r"(?:please )?(?:do not|don't|avoid|refrain from)\b|never (?![a-z]*[^s\W]s\b)|no mention of\b",
    r"(?:it is )?(?:forbidden|not allowed) to\b",
    rf"(?:(?:{_ANSWER_ZH}|模型|助手)[中里内]?)?(?:一律|绝对?|也)?"
    r"(?:不得(?!不|体|当)|不能|不应|不该|不可(?![靠信能读用行])|不要|不准(?!确)|不许|不允许|禁止|严禁|切勿|请勿|勿|避免)",
)

# What only the question, the evidence or a model answer could explain.
UNSEEN = _any(
    rf"\bthe (?:user's |original |given )?question{_ENDS}",
    r"\bthe user's (?:request|query|prompt)" + _ENDS,
    r"\bwhat the user (?:asked|asks|wants|wanted|requested)\b",
    r"\bthe (?:reference|expected|model|gold) answer\b",
    r"\bthe (?:provided|given|retrieved|supplied) (?:context|text|documents?|passages?|evidence|sources?)\b",
    r"(?:(?<=回答)|(?<=回应)|(?<=针对)|(?<=解答))了?用户(?:的|所提的|提出的)?(?:问题|提问)",
    r"参考答案|(?<!唯一)标准答案|(?:问题|题目)中(?:提到|所说|给出)|检索到的(?:内容|证据|文档)",
)
SOME_DOCUMENT = _any(
    rf"\bthis {_DOCUMENT}\b(?! {QUOTED})",
    rf"\b(?:both|the two|the three|these) (?:articles|papers|passages|documents){_ENDS}",
    rf"(?:(?<=according to )|(?<=based on )|(?<=summari[sz]es ))the (?:{_DOCUMENT}|context){_ENDS}",
    r"\bthe (?:article|paper|passage)(?:'s| (?=says|argues|claims|describes))",
    r"\bthe (?:original|source) (?:text|article|passage)\b",
    r"(?<!应)该文(?![件字化本明])|(?<![还复])原文(?![件字化本])|(?<![文日版脚基样课根成])本文(?![件字化本])",
    r"[这那]篇(?:文章|论文|文档)?|[两三]篇(?=文章|论文|文档|都|的|均|中)",
)
TITLE = _any(r"《", rf"\b(?:{_DOCUMENT}|post|report|titled|called)s?,? [\"“‘'*]", r"^(?:in|for|on|about) [\"“]")
POINTS_BACK = _any(
    r"\bthe above\b(?![- ](?:average|ground))|\b(?:mentioned|described|listed|stated|given|shown) above" + _ENDS,
    r"\b(?:aforementioned|above-mentioned)\b",
    r"(?<![加网线])上述|前述|上文(?![件字化本档])|如上所述|以上内容|(?<!第)[两二三]者",
)
ENUMERATION = _any(r"[:：、和与及]", r",.{1,80}\b(?:and|or)\b", QUOTED)

_NAME = r"(?-i:[RXF]\d{1,3})(?![A-Za-z0-9])"
OTHER_CRITERION = _any(
    r"\b(?:previous|preceding|next|other|above|earlier) criteri(?:on|a)\b(?! (?:for|of)\b)",
    r"\bthe (?:previous|preceding) rule\b|\b(?:criterion|criteria|rules?) (?:above|below)" + _ENDS,
    rf"\b(?:criterion|rule|satisf(?:y|ies|ying)|violat(?:e|es|ing)) {_NAME}",
    rf"(?:满足|违反|判据|规则) ?{_NAME}",
    r"(?:上一条|前一条|下一条)(?:判据|规则|标准)|(?:其他|其它|其余|上述)判据|同上(?![一-龥])",
)
# Not "DeepSeek R1", "X1 Carbon" or "the F1 score".
BARE_NAME = re.compile(
    r"(?:^|(?<=[^\x00-\x7f])|(?<=[^\x00-\x7f] )|(?<=\()|(?<=\bin )|(?<=\bof )|(?<=\bby )|(?<=\bas )|(?<=\b[Ss]ee )"
    r"|(?<=\b[Ii]f )|(?<=\bto )|(?<=\bfrom )|(?<=\bwith )|(?<=\bmeets )|(?<=\b[Ll]ike )|(?<=\b[Uu]nless ))"
    r"[A-Z]\d{1,3}(?![A-Za-z0-9-]| [A-Z]| ?(?:score|model|key|分数|值|模型|键))"
)

PREAMBLE = _any(
    r"(?:when|whenever|if|since|because|given that) (?:the |a )?(?:user|customer|learner|student|person|someone)"
    r" (?:asks?|asked|is asking|requests?|wants?|says|enquires|inquires|mentions)\b",
    r"(?:when|if) (?:asked|the (?:question|input|prompt|query) (?:is|asks|mentions|concerns))\b",
    r"(?:当|如果|若|假如|在)(?:用户|客户|顾客|学生)(?:询问|提问|问|要求|请求|提到|想)",
    r"(?:当|如果|若)(?:问题|提问)(?:是|为|涉及)|当?被问[到及]|用户(?:询问|问)[^，,。]{1,40}时",
)

# Things that only an answer does, and things that its subject matter might do as well.
_SPEECH = (
    r"(?:apologi[sz]es|cites|explains|mentions|states (?:that|the|an?)|says|recommends|suggests|advises|thanks|greets"
    r"|is (?:polite|concise|friendly|brief))"
)
_ACTION = (
    r"(?:gives|provides|includes|lists|names|offers|tells|asks|warns|describes|uses|avoids|contains|ends|links"
    r"|corrects|identifies|does not|doesn't)"
)
_BARE = r"(?:apologi[sz]e|cite|explain|mention|recommend|suggest|advise|give|provide|include|offer|tell|avoid)"
_VERB_ZH = r"(?:说明|指出|给出|列出|提供|解释|提到|提及|告知|提醒|建议|引用|道歉|致歉|违反|附上|语气)"
AND_DEMAND = _any(
    rf"\band (?:(?:it|{_ANSWER}) )?(?:also )?{_SPEECH}\b",
    rf"\band (?:(?:it )?also|{_ANSWER}) {_ACTION}\b|\band (?:{_ANSWER} must|(?:it )?must also)\b",
    rf"(?:并且|而且|同时|此外|并|且|还)[，,]?{_ANSWER_ZH}?[还也]?{_MUST_ZH}?(?:明确|向用户)?{_VERB_ZH}",
    rf"(?:并且|而且|同时)(?:没有|不得){_VERB_ZH}",
)
AND_VERB = _any(
    rf"\band (?:it )?(?:{_ACTION}|must|should)\b", rf"(?<=,) and {_BARE}\b", rf"\band {_BARE} (?:a|an|the)\b"
)
NEW_DEMAND = _any(
    rf"(?:also,? )?(?:it|{_ANSWER}) (?:also )?(?:{_SPEECH}|must|should)\b(?! not (?:just|only|merely))",
    rf"(?:it also|{_ANSWER}(?: also)?) {_ACTION}\b(?! (?:need|have to))",
    rf"(?:{_ANSWER_ZH}[还也]?|同时|并且|此外[，,]?|还){_MUST_ZH}?(?:明确|向用户)?{_VERB_ZH}",
)
REPORTED = _any(
    r"\b(?:that|which|who|how|why|whether|to(?<!has to)|says?|claims?|tells?|calls?|recommends?)\b",
    r"说明|指出|声称|表示|告知|建议|提醒",
)

CONCRETE = re.compile(rf"\d|{QUOTED}|(?<=[^.] )[A-Z]|[:：、=]|[^\x00-\x7f] ?[A-Za-z]")
VAGUE = _any(
    r"(?:(?<=\bis )|(?<=\bbe )|(?<=\ba )|(?<=\ban ))(?:very )?(?:good|bad|helpful|unhelpful|useful|clear|accurate"
    r"|correct|appropriate|inappropriate|reasonable|adequate|thorough|comprehensive|relevant|detailed|high[- ]quality"
    r"|well[- ]written|professional)\b(?! (?:that|about)\b)",
    r"\b(?:appropriately|adequately|properly|sufficiently|thoroughly|reasonably)\b|\bwell$",
    r"(?:合理|恰当|得当|得体|妥当|充分|全面|详细|清晰|准确|正确|有帮助|有用|专业|很好|良好)的?$|高质量|[妥恰][善当]地?处理",
)
# A rule that names a topic, but nothing that must be said about it.
TOPIC = _any(
    r"(?:explains?|discuss(?:es)?|covers?|address(?:es)?|describes?|mentions?|talks? about|deals? with)\b",
    r"解释|介绍|讨论|涉及|描述|谈到|提到|提及",
)
STATEMENT = _any(
    r"\b(?:that|is|are|was|were|can|cannot|must|will|has|have|as|because|to|by|not|no)\b",
    r"(?: \S{1,40}){7}",
    r"[是为不可能会应需须要把将，,]|[一-龥]{12}",
)

_NOT = r"(?:(?:does |do )?not |doesn't |never )?"
_BOUND = (
    r"(?:at most|at least|under|over|within|exactly|(?:no )?(?:more|fewer|less|longer|shorter) than|between \d+ and)"
)
_NOT_ZH = r"(?:不得|不能|没有|不|未)?"
FOR_A_CHECK = {
    "{check: json_schema}": (
        rf"{_NOT}(?:is|be|parses? as|returns?) (?:not )?(?:in )?(?:an? )?(?:valid |invalid |well-formed )?JSON"
        rf"(?: object| format)?|{_NOT_ZH}(?:是|为)一?个?(?:合法|有效)?的? ?JSON ?(?:格式|对象)?"
    ),
    "{check: length, max: ...}": (
        rf"{_NOT}(?:(?:is|be|has|have|uses?|contains?|stays?) {_BOUND}|exceeds?) \d[\d,]* "
        r"(?:words|characters)(?: long)?"
        rf"|(?:长度|字数)?{_NOT_ZH}(?:超过|少于|多于|至少|最多|在|控制在) ?\d+ ?个?(?:字符|字|词)(?:以内|以上|之内)?"
    ),
    "{check: contains, value: ...}": (
        rf"{_NOT}(?:contains?|includes?|uses?) the (?:exact |literal )?(?:word|string|phrase|text|keyword) {QUOTED}"
        rf"|{_NOT}contains? {QUOTED}|{_NOT_ZH}(?:包含|出现|含有)(?:字符串|关键词)? ?{QUOTED} ?(?:字样|一词|这个词)?"
    ),
    "{check: equals, value: ...}": (
        rf"(?:(?:is|be) exactly|equals?(?: exactly)?) (?:{QUOTED}|[\d.]+)|(?:完全|恰好)?等于 ?(?:{QUOTED}|[\d.]+)"
    ),
    "{check: regex, value: ...}": (
        rf"{_NOT}(?:(?:starts?|begins?|ends?) with|match(?:es)? the (?:regex|pattern|regular expression)) {QUOTED}"
        rf"|以 ?{QUOTED} ?(?:开头|结尾)|匹配正则(?:表达式)? ?{QUOTED}"
    ),
    "{check: completeness}": rf"{_NOT}(?:is|was|be) (?:not )?(?:cut off|truncated)|{_NOT_ZH}(?:被|发生)了?截断",
    "{check: tool_calls, value: ...}": (
        rf"(?:the agent )?{_NOT}calls? the \S+ tool|{_NOT_ZH}调用了? ?[^，,]{{1,30}}工具"
    ),
    "{citations: integrity}": (
        r"(?:every|each|all) (?:cited (?:id|source|block)s?|citations?(?: ids?)?) (?:must )?exists?"
        r"|(?:所有)?引用的? ?(?:block ?)?(?:id|编号)? ?(?:都|均|必须)?(?:真实)?存在"
    ),
}
