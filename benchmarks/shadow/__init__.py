"""Can an examiner with shadow models tell the erased from people who were never trained on?"""
