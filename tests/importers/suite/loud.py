def get_assert(output, context):
    return {"pass": output.isupper(), "score": float(output.isupper()), "reason": "Capitals."}
