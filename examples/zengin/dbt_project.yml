name: zengin
profile: zengin
