# What Doxygen reads of a header. Each line keeps its number.

# It would take a header's name for an HTML tag, and a friend class for a member.
/^ *\/\/\//s,( )(<[a-z_/.]+>),\1`\2`,g
s,^ *friend [^(]*;$,,
